"""The package works once installed, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import GOAL, START

ROOT = Path(__file__).parent.parent


def call(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.mark.parametrize("route", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_installed_copy_plans(tmp_path, route):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".venv", ".git", "runs", "build", "*.egg-info", ".*_cache")
    )
    if route == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", source)
        (requirement,) = (source / "dist").glob("*.whl")
    else:
        for command in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Copy"],
        ):
            call("git", *command, cwd=source)
        requirement = f"git+{source.as_uri()}"
    call(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        site,
        requirement,
    )

    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in call(sys.executable, "-c", "import gengoal.policies as p; print(p.__file__)", **options)
    assert "ok: 4 stages" in call(site / "bin/gengoal", "plan", "--start", START, "--goal", GOAL, **options)
    assert "ok: 14 goals" in call(
        site / "bin/gengoal", "imagine", "--start", START, "--model", "prior-widowx", **options
    )
