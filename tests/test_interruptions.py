"""However an exploration is stopped, the same command finishes it, with no episode lost or doubled."""

import errno
import os
import signal
import subprocess
import sys
import time

import pytest

import gengoal
from gengoal.explore import practice
from gengoal.explore.rounds import PRACTICE

EXPLORE = ("explore", "--robot", "sim-widowx", "--scene", "random-1", "--out", "run", "--episodes")


def stored(folder):
    return {path.name: path.read_bytes() for path in folder.glob("episode_*")}


def assert_finishes(cli, folder, episodes):
    before = stored(folder)
    assert cli(*EXPLORE, episodes)[0] == 0
    info = gengoal.data_info(folder)
    assert (info.episodes, info.problems) == (episodes, [])
    assert before.items() <= stored(folder).items()
    assert len(set(stored(folder).values())) == episodes
    assert gengoal.Agent.from_pretrained(folder / "model").models


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal(cli, refused, tmp_path, stop, status):
    command = [sys.executable, "-m", "gengoal", *EXPLORE, "8"]
    restore = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=restore)
    while process.poll() is None and not (tmp_path / "run/episode_0000001.npz").exists():
        time.sleep(0.02)
    process.send_signal(signal.SIGSTOP)
    assert "another process" in refused(*EXPLORE, 8)
    process.send_signal(stop)
    process.send_signal(signal.SIGCONT)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == status
    assert_finishes(cli, tmp_path / "run", 8)


@pytest.mark.parametrize("writes", range(13))
def test_a_disk_that_fills_at_any_write(cli, tmp_path, monkeypatch, writes):
    fsync, left = os.fsync, iter(range(writes))

    def filling(handle):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(handle)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        status, _, err = cli(*EXPLORE, 2)
    assert status == 2
    assert "No space left" in err
    assert_finishes(cli, tmp_path / "run", 2)


@pytest.mark.slow
def test_a_crashed_learner(cli, tmp_path, monkeypatch):
    def crash(*_):
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(practice, "practise", crash)
        cli(*EXPLORE, PRACTICE + 2)
    assert len(stored(tmp_path / "run")) == PRACTICE
    assert_finishes(cli, tmp_path / "run", PRACTICE + 2)
    assert (tmp_path / "run/models/0001/model.json").exists()
