import fcntl
import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import toy
from presets import TINY_ENCODER_STEPS, limit_steps, use_tiny_preset

import gengoal
from gengoal.cli import main
from gengoal.explore.rounds import ROUND

# The hub's HTTP client passes this to epoll, which overflows past 2**31 ms.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > 2_000_000:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "2000000"

EXAMPLES = Path(__file__).parent.parent / "examples"
START, GOAL = EXAMPLES / "start.png", EXAMPLES / "goal.png"
ROBOTS = ("sim-panda", "sim-widowx")


def made_once(tmp_path_factory, name, make):
    """A folder that the first worker to need it makes for all."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"shared-{name}"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.with_suffix(".done").exists():
            make(folder)
            folder.with_suffix(".done").touch()
    return folder


@pytest.fixture(scope="session")
def toy_data(tmp_path_factory):
    return toy.write(tmp_path_factory.mktemp("toy") / "toy.npz", 400)


@pytest.fixture(scope="session")
def tiny_model(toy_data, tmp_path_factory):
    """It plans, and its policy beats a baseline, but it need not reach a goal."""
    with pytest.MonkeyPatch.context() as patch:
        use_tiny_preset(patch, encoder=TINY_ENCODER_STEPS, affordance=300, critic=200, policy=400)
        return made_once(tmp_path_factory, "tiny", lambda folder: gengoal.train(toy_data, folder, minutes=600))


@pytest.fixture
def base_model(request, full):
    """The toy world's model for the test's tier."""
    return request.getfixturevalue("toy_model" if full else "tiny_model")


@pytest.fixture(scope="session")
def toy_model(toy_data, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        limit_steps(patch, encoder=600, affordance=1200, critic=600, policy=2000)
        return made_once(tmp_path_factory, "toy", lambda folder: gengoal.train(toy_data, folder, minutes=600))


@pytest.fixture(scope="session")
def samples():
    if not os.environ.get("GENGOAL_SAMPLES"):
        pytest.skip("set GENGOAL_SAMPLES to the folder of sample recordings")
    return Path(os.environ["GENGOAL_SAMPLES"])


@pytest.fixture
def agent():
    return gengoal.Agent.from_pretrained()


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder. Returns its status, output (parsed if JSON) and errors."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in arguments and out else out, err

    return call


@pytest.fixture
def refused(cli):
    """Runs a command that must fail as bad input, and returns its last line."""

    def call(*arguments):
        status, out, err = cli(*arguments)
        assert (status, out) == (2, "")
        assert len(err.splitlines()) == 1
        return err

    return call


@pytest.fixture
def write_npz(tmp_path):
    def write(name="data.npz", **changes):
        rng = np.random.default_rng(0)
        arrays = {
            "observations": rng.integers(0, 256, (12, 16, 16, 3), np.uint8),
            "actions": rng.normal(size=(12, 4)),
            "terminals": np.isin(np.arange(12), (4, 11)),
        }
        np.savez(tmp_path / name, **{k: v for k, v in (arrays | changes).items() if v is not None})
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def exploration_round(tmp_path_factory):
    """The directory of one round of exploration, in a scene that the prior fails."""
    explore = partial(gengoal.explore.run, "sim-panda", ROUND, scene="workshop", seed=7)
    return made_once(tmp_path_factory, "round", explore)


@pytest.fixture
def exploration(request, full):
    return request.getfixturevalue("workshop" if full else "exploration_round")


@pytest.fixture(scope="session")
def workshop(tmp_path_factory):
    """The folder of a real exploration, in a scene that the prior fails."""
    explore = partial(gengoal.explore.run, "sim-panda", 200, scene="workshop", seed=7)
    return made_once(tmp_path_factory, "workshop", explore)
