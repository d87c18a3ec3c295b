import os
import socket
import subprocess
import sys
from functools import partial
from itertools import repeat
from pathlib import Path

import pytest
import torch
import toy
from conftest import START
from presets import TIERS, limit_steps
from torch import nn

import gengoal
from gengoal.learned import seeded
from gengoal.training.loop import fit
from gengoal.training.phases import Phase
from gengoal.training.team import Team, assembled

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="these run on CPU processes")


class Line(nn.Linear):
    def compute_loss(self, points, heights):
        return {"error": (self(points) - heights).square().mean()}


def fitted(team):
    """Each process has its own share of one batch."""
    with seeded(0):
        line, points = Line(3, 1), torch.randn(8, 3)
    points = points.chunk(team.size)[team.rank]
    batch = {"points": points, "heights": points.square().sum(1, keepdim=True)}
    fit(line, repeat(batch), Phase("line", 1, 1, 60, 0, 0.05, 0, False), 60, team=team)
    return torch.cat([line.weight[0], line.bias])


def test_two_processes_take_the_steps_that_one_takes_on_both_their_batches(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    with assembled(2, 1, fitted) as team:
        together = fitted(team)
    torch.testing.assert_close(together, fitted(Team()))


@pytest.mark.slow
def test_two_devices_fine_tune_a_model_that_succeeds(toy_model, tmp_path, monkeypatch):
    limit_steps(monkeypatch, encoder=400, alignment=60, affordance=60, critic=60, policy=100)
    turned = toy.dataset(40, lambda frames, *rows: toy.take(frames[..., ::-1], *rows), seed=2)
    agent = gengoal.train(turned, tmp_path, init=toy_model, devices=2, minutes=600)
    assert toy.wins(agent, look=lambda image: image[..., ::-1]) >= 7


@pytest.mark.slow
def test_two_devices_train_the_pretrained_encoder_s_heads(tmp_path):
    gengoal.train(toy.dataset(10, toy.take), tmp_path, encoder="pretrained", devices=2, minutes=0.01)
    assert gengoal.read_report(tmp_path).actions.frames > 0


@pytest.mark.slow
def test_two_devices_learn_instructions(tmp_path):
    data = gengoal.collect("sim-widowx", 12, tmp_path / "data", seed=3, workers=1)
    agent = gengoal.train(data, tmp_path / "model", init="sim-widowx", language_only=True, devices=2, minutes=0.05)
    old = gengoal.Agent.from_pretrained("sim-widowx").model.language
    assert not torch.equal(agent.model.language["head.guess.weight"], old["head.guess.weight"])
    assert len(agent.plan(START, gengoal.Instruction("put the mushroom in the drawer")).subgoals) == 3


def test_bad_data_stops_every_process(refused, write_npz, tmp_path):
    assert "lacks terminals" in refused("train", write_npz(terminals=None), "--out", "model", "--devices", 2)
    assert "MASTER_ADDR" in refused("train", write_npz(), "--out", "model", "--nodes", 2)


@pytest.mark.parametrize("full", TIERS)
def test_two_nodes_make_one_model(base_model, full, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "GLOO_SOCKET_IFNAME": "lo"}
    data, out = toy.write(tmp_path / "toy.npz", 30, seed=3), tmp_path / "model"
    command = [
        sys.executable,
        "-m",
        "gengoal",
        "train",
        data,
        "--init",
        base_model,
        "--out",
        out,
        "--nodes",
        "2",
        "--minutes",
        "0.05",
    ]
    start = partial(subprocess.Popen, command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    nodes = [start(env=os.environ | meeting | {"NODE_RANK": rank, "OMP_NUM_THREADS": "1"}) for rank in "01"]
    try:
        assert [b"held out" in node.communicate(timeout=200)[0] for node in nodes] == [True, True]
    finally:
        for node in nodes:
            node.kill()
    agent = gengoal.Agent.from_pretrained(out)
    if full:
        assert toy.wins(agent, trials=5) >= 4
