"""The learner that works beside a real arm, tried beside a simulated one."""

import os

import pytest

import gengoal
from gengoal.explore import loop, practice
from gengoal.explore.learner import Learner
from gengoal.explore.rounds import PRACTICE


@pytest.mark.slow
def test_a_round_is_learned_in_another_process_while_the_arm_practises(tmp_path, monkeypatch):
    explore, add, busy = loop._explore, loop.RunFolder.add, []
    monkeypatch.setattr(practice, "practise", None)  # This process cannot learn.
    with Learner() as learner:
        monkeypatch.setattr(loop, "_explore", lambda *a: explore(*a[:3], learner, *a[4:]))
        monkeypatch.setattr(loop.RunFolder, "add", lambda *a: (add(*a), busy.append(bool(learner.rounds))))
        gengoal.explore.run("sim-widowx", PRACTICE + 1, tmp_path)
        assert learner._pool.submit(os.nice, 0).result() == 19
    assert busy == [False] * (PRACTICE - 3) + [True] * 3 + [False]
    first, second = (gengoal.Agent.from_pretrained(tmp_path / f"models/000{k}").model.weights() for k in (0, 1))
    assert first != second
