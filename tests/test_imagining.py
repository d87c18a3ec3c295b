import numpy as np
import pytest
import torch
from conftest import GOAL, START
from PIL import Image

import gengoal
from gengoal.affordance.generator import WAYS
from gengoal.pilots import perceive
from gengoal.robots import shared_robot
from gengoal.robots.sim.trials import stage_trial
from gengoal.sources import load_models


def test_imagine_draws_a_sheet(cli, tmp_path):
    status, out, _ = cli("imagine", "--start", START, "--out", "sheet.png")
    assert (status, out.split()[:2]) == (0, ["ok:", "14"])
    assert Image.open(tmp_path / "sheet.png").size == (5 * 260 - 4, 3 * 280)


@pytest.mark.parametrize("generator", ["diffusion", "cvae"])
def test_goals_move_every_free_object_and_never_the_blocked_drawer(agent, generator):
    shut, opened = (np.array(subgoal.state) for subgoal in agent.plan(START, GOAL).subgoals[:2])
    drawer = np.linalg.norm(shut - opened, axis=1).argmax()
    start = perceive(agent.model, [Image.open(START)])[0].state[0].detach().numpy()
    goals = np.array([goal.state for goal in agent.imagine(START, 40, generator=generator).goals])
    moved = np.linalg.norm(goals - start, axis=2) > 0.05
    assert moved.any(0).tolist() == [k != drawer for k in range(4)]
    assert len(np.unique(goals.round(2), axis=0)) > 30


def test_a_seed_repeats_its_goals():
    first, again, other = ([g.state for g in gengoal.imagine(START, seed=seed).goals] for seed in (1, 1, 2))
    assert first == again != other


def test_on_a_new_table_the_pictures_show_the_objects_where_the_goals_have_them():
    robot = shared_robot("sim-widowx", "kitchen")
    stage_trial(robot, "move", seed=0)
    result = gengoal.imagine(robot.render(256))
    assert len(result.goals) == 14
    for goal in result.goals:
        r, g, b = np.asarray(goal.image, float).transpose(2, 0, 1)
        mushroom = np.argwhere((r > 2.5 * g) & (r > 2.5 * b)).mean(0)[::-1] / 128 - 1
        assert np.linalg.norm(np.array(goal.state)[:, :2] - mushroom, axis=1).min() < 0.07


@pytest.mark.parametrize("shade", [0, 140, None], ids=["dark", "bare", "noise"])
def test_a_picture_of_no_table_is_unfamiliar(cli, tmp_path, shade):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    Image.fromarray(noise if shade is None else np.full_like(noise, shade)).save(tmp_path / "start.png")
    assert cli("imagine", "--start", "start.png")[0] == 3


def test_the_planner_finds_the_same_stages_by_diffusion(agent):
    by_cvae, by_diffusion = (agent.plan(START, GOAL, generator=name).subgoals for name in ("cvae", "diffusion"))
    assert len(by_diffusion) == len(by_cvae) == 4
    np.testing.assert_allclose(by_diffusion[-1].state, by_cvae[-1].state, atol=0.06)
    assert by_diffusion[1].state != by_cvae[1].state


@torch.no_grad()
@pytest.mark.parametrize("generator", ["diffusion", "cvae"])
def test_inferred_noise_leads_back_to_the_place(generator):
    (model,) = load_models("sim-panda")
    affordance, old = model.generator(generator), model.rehearsal
    lead = model.space.lead(old.before, old.after)
    choice, noise = affordance.infer(old.before, lead, old.after[torch.arange(len(old)), lead])
    assert torch.equal(choice // WAYS, lead)
    assert (model.space.gaps(affordance(old.before, choice, noise), old.after).amax(1) < 1).float().mean() > 0.9


@pytest.mark.parametrize(
    ("option", "cause"),
    [(("--count", 0), "number of goals"), (("--generator", "gan"), "cvae"), (("--out", "a.txt"), ".png")],
)
def test_a_bad_option_is_named(refused, option, cause):
    assert cause in refused("imagine", "--start", START, *option)
