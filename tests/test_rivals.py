"""The rival generators, as options of the one planner."""

from dataclasses import replace

import pytest
from conftest import GOAL, START
from presets import TIERS

import gengoal
from gengoal.affordance.rivals import RIVALS
from gengoal.training import rivals


@pytest.mark.parametrize("generator", RIVALS)
@pytest.mark.parametrize("full", TIERS)
def test_a_rival_puts_two_stages_in_order_and_changes_no_weights(generator, full, monkeypatch):
    monkeypatch.setattr(rivals, "_PHASE", replace(rivals._PHASE, max_steps=600 if full else 20))
    agent = gengoal.Agent.from_pretrained("sim-widowx")
    weights = agent.model.weights()
    settings = {"episodes": 3 if full else 1, "seed": 11, "tasks": ["close-block"], "generator": generator}
    success = gengoal.evaluate("sim-widowx", agent, **settings).success
    if full:
        assert success > 0.6
    assert generator in agent.model.rivals
    assert agent.model.weights() == weights


def test_an_unknown_generator_is_refused_with_the_known_ones(refused):
    assert "interpolation, unconditional, levels" in refused(
        "plan", "--start", START, "--goal", GOAL, "--generator", "gan"
    )
    assert "only plans" in refused("imagine", "--start", START, "--generator", "levels")
