"""No command replaces its input or another command's output, or takes a damaged file for an episode."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from conftest import GOAL, START
from PIL import Image

import gengoal
from gengoal.data.export_writer import Writer
from gengoal.parallel import map_jobs
from gengoal.pictures import save_video


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "run --robot sim-widowx --demo run.mp4",
        "run --robot sim-widowx --goal goal.gif --out ./goal.gif",
        "plan --start start.png --goal goal.png --out goal.png",
        "plan --start link.png --goal goal.png --out start.png",
        "plan --start plan_subgoals/2.png --goal goal.png --json",
        "imagine --start start.png --out frames/../start.png",
        "imagine --start start.png --instruction open --out start.png",
        "data show frames --out frames/1.png",
    ],
)
def test_no_output_replaces_an_input(refused, tmp_path, command):
    for name in ("start.png", "plan_subgoals/2.png", "frames/1.png", "frames/2.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(START, name)
    for name in ("goal.png", "goal.gif"):
        Image.open(GOAL).save(name)
    Path("link.png").symlink_to("start.png")
    save_video([Image.open(START).convert("RGB")] * 3, 10, Path("run.mp4"))
    before = read_files(tmp_path)
    assert "would replace" in refused(*command.split())
    assert read_files(tmp_path) == before


def test_a_result_is_not_saved_over_its_input(agent, tmp_path):
    start = shutil.copy(START, tmp_path / "start.png")
    for result in (agent.plan(start, GOAL), agent.plan(Image.open(start), GOAL), agent.imagine(start, 1, 0, "cvae")):
        with pytest.raises(gengoal.InputError, match="would replace"):
            result.save(start)


def test_a_contact_sheet_beside_the_frames_is_replaced(cli, tmp_path):
    for index in range(3):
        shutil.copy(START, f"{index}.png")
    assert [cli("data", "show", ".")[0] for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("moment", ["checking", "writing"])
def test_a_second_export_to_one_directory_is_refused(write_npz, tmp_path, monkeypatch, moment):
    data, refusals = write_npz(), []
    owner, name = (gengoal.data.export, "grouped") if moment == "checking" else (Writer, "finish")
    original = getattr(owner, name)

    def export_again(*arguments):
        monkeypatch.setattr(owner, name, original)
        with pytest.raises(gengoal.InputError, match="another process") as caught:
            gengoal.data_export(data, tmp_path / "out")
        refusals.append(caught.value)
        return original(*arguments)

    monkeypatch.setattr(owner, name, export_again)
    gengoal.data_export(data, tmp_path / "out")
    assert (len(refusals), len(gengoal.load_episodes(tmp_path / "out"))) == (1, 2)


def test_an_export_fills_an_empty_mount_point_in_place(write_npz, tmp_path):
    (tmp_path / "disk/lost+found").mkdir(parents=True)
    inode = (tmp_path / "disk").stat().st_ino
    gengoal.data_export(write_npz(), tmp_path / "disk")
    assert (tmp_path / "disk").stat().st_ino == inode  # A mount point cannot be renamed or replaced.
    assert sorted(os.listdir(tmp_path / "disk")) == ["data", "lost+found", "meta", "videos"]
    assert len(gengoal.load_episodes(tmp_path / "disk")) == 2


@pytest.mark.parametrize("command", ["collect", "explore"])
@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:5000], lambda data: data[:3000] + bytes(99) + data[3099:]],
    ids=["empty", "truncated", "overwritten"],
)
def test_a_damaged_episode_is_reported_kept_and_recorded_again(cli, tmp_path, caplog, command, damage):
    arguments = command, "--robot", "sim-widowx", "--episodes", 1, "--out", "data"
    assert cli(*arguments)[0] == 0
    path = tmp_path / "data/episode_0000000.npz"
    path.write_bytes(damaged := damage(path.read_bytes()))
    assert cli(*arguments)[0] == 0
    assert path.name in caplog.text
    assert path.with_suffix(".npz.damaged-1").read_bytes() == damaged
    assert np.ptp(gengoal.load_episodes("data")[0].images) > 0


def test_a_killed_worker_is_reported_in_one_line():
    with pytest.raises(ChildProcessError, match="worker process was killed"):
        map_jobs(lambda _: os.kill(os.getpid(), signal.SIGKILL), [0, 1], workers=2, progress=False)
