"""Actors on Ray. Every cluster here is on loopback."""

import os
import signal
import socket
import subprocess
import sys

import pytest

import gengoal
from gengoal.explore import cluster
from gengoal.explore.folder import RunFolder
from gengoal.explore.rounds import PRACTICE

EXPLORE = ("explore", "--robot", "sim-widowx", "--scene", "random-1", "--out", "run", "--episodes")


@pytest.mark.slow
def test_two_workers_feed_one_learner_and_a_dead_one_loses_no_stored_episode(tmp_path, monkeypatch, caplog):
    add, added = RunFolder.add, []

    def add_and_kill(folder, result):
        import ray

        add(folder, result)
        added.append(result.index)
        if len(added) == 6:
            os.kill(
                next(actor["Pid"] for actor in ray._private.state.actors().values() if actor["Pid"]), signal.SIGKILL
            )

    monkeypatch.setattr(RunFolder, "add", add_and_kill)
    gengoal.explore.run("sim-widowx", PRACTICE + 4, tmp_path, scene="random-1", workers=2)
    assert caplog.text.count("A worker died") == 1
    assert sorted(added) == list(range(PRACTICE + 4))
    assert gengoal.data_info(tmp_path).problems == []
    assert (tmp_path / "models/0001/model.json").exists()


@pytest.mark.slow
def test_a_running_cluster_is_joined_by_its_address(cli, tmp_path):
    script = "from gengoal.explore.cluster import connected\nwith connected(None, 1) as ray:\n"
    script += "    print(ray.get_runtime_context().gcs_address, flush=True); input()"
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "a-token-for-this-test"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": os.environ | token}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as head:
        address = head.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        command = [sys.executable, "-m", "gengoal", *EXPLORE, "3", "--workers", "1", "--address", address]
        joined = subprocess.run(command, cwd=tmp_path, env=pipes["env"], capture_output=True, text=True)
        head.communicate("\n")
    assert joined.returncode == 0, joined.stderr
    assert gengoal.data_info(tmp_path / "run").episodes == 3


def test_an_address_where_nothing_answers_is_refused_at_once(refused):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert "no Ray cluster answers" in refused(*EXPLORE, 3, "--workers", 1, "--address", address)


def test_without_ray_the_extra_is_named(refused, monkeypatch):
    monkeypatch.setattr(cluster, "find_spec", lambda name: None)
    assert ".[ray]" in refused(*EXPLORE, 3, "--workers", 2)
