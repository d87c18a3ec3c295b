from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from conftest import GOAL, ROBOTS, START
from PIL import Image

from gengoal.affordance.generator import WAYS
from gengoal.affordance.mppi import refine
from gengoal.affordance.planner import MIN_REACHABILITY, find_route
from gengoal.affordance.routes import Problem
from gengoal.errors import InputError
from gengoal.robots import shared_robot
from gengoal.robots.sim.tasks import TASKS
from gengoal.robots.sim.trials import stage_trial


def count(image, colour):
    """Pixels of the mushroom's red or the drawer's yellow, found without the model."""
    r, g, b = np.asarray(image, float).transpose(2, 0, 1)
    return {"red": (r > 2.5 * g) & (r > 2 * b) & (r > 90), "yellow": (g > 2 * b) & (g > 0.68 * r) & (r > g)}[colour]


def test_the_example_moves_the_can_opens_the_drawer_puts_the_mushroom_in_and_shuts_it(agent):
    plan = agent.plan(START, GOAL)
    images = [subgoal.image for subgoal in plan.subgoals]
    shut = count(plan.goal, "yellow").sum()
    assert [count(image, "yellow").sum() > 1.5 * shut for image in images] == [False, True, True, False]
    on_table, in_drawer = (
        [half(count(i, "red")).sum() > 60 for i in images] for half in (lambda m: m[:, :150], lambda m: m[:, 150:])
    )
    assert (on_table, in_drawer) == ([True, True, False, False], [False, False, True, False])


@pytest.mark.parametrize("name", ROBOTS)
def test_plans_skip_no_stage_and_are_nearly_always_shortest(agent, name):
    robot, extra = shared_robot(name), []
    for task, index in product(TASKS, range(4)):
        goal = stage_trial(robot, task, seed=11, index=index).goal_image
        extra.append(len(agent.plan(robot.render(), goal).subgoals) - len(TASKS[task].moves))
    assert min(extra) == 0
    assert np.count_nonzero(extra) <= 2
    assert agent.action_spec == robot.action_spec


@pytest.mark.parametrize("name", ROBOTS)
def test_where_the_arm_stands_is_no_part_of_the_goal(agent, name):
    robot = shared_robot(name)
    layout, start = stage_trial(robot, "put-away", seed=3).trial.start, robot.render()
    robot.reset(layout, np.array([0.12, 0.25, 0.3]), closed=True)
    assert agent.plan(start, robot.render()).status == "already_at_goal"


@pytest.mark.parametrize("name", ROBOTS)
@pytest.mark.parametrize("change", [{"pot": (2, 2, 0)}, {"can": (0.19, 0.16, 0.065)}], ids=["pot gone", "can on top"])
def test_a_goal_that_no_skill_leads_to_is_unreachable(agent, name, change):
    robot = shared_robot(name)
    layout, start = stage_trial(robot, "put-away", seed=3).trial.start, robot.render()
    robot.reset(replace(layout, objects=layout.objects | change), np.array([0.15, -0.1, 0.18]))
    plan = agent.plan(start, robot.render())
    assert (plan.status, plan.subgoals) == ("unreachable", [])


def test_other_scenes_are_unfamiliar(agent):
    noise = np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8)
    table = Image.new("RGB", (128, 128), Image.open(START).getpixel((200, 310)))
    for picture in (noise, table, np.zeros_like(noise), np.asarray(Image.open(START))[..., ::-1]):
        assert agent.plan(picture, GOAL).status == agent.plan(START, picture).status == "unfamiliar_scene"


@pytest.mark.parametrize("name", ROBOTS)
def test_recoloured_furniture_on_the_known_table_is_unfamiliar(agent, name):
    robot = shared_robot(name)
    goal = stage_trial(robot, "put-away", seed=3).goal_image
    assert agent.plan(robot.render()[..., [1, 0, 2]], goal[..., [1, 0, 2]]).status == "unfamiliar_scene"


def test_real_photos_are_unfamiliar_to_the_bundled_models(cli, samples):
    folder = samples / "widowx_drawer"
    status, out, _ = cli("plan", "--start", folder / "start.jpg", "--goal", folder / "goal.jpg", "--json")
    assert (status, out["status"], out["subgoals"]) == (3, "unfamiliar_scene", [])


@pytest.fixture
def problem(agent):
    agent.plan(START, GOAL)
    camera, model = agent.model.config.camera, agent.model.requires_grad_(False)
    frames = np.stack([camera.fit(Image.open(path), camera.encoder_size) for path in (START, GOAL)])
    return Problem(model.affordance, model.critic, *model.perceive(frames)[0].state, MIN_REACHABILITY)


def test_the_critic_knows_that_the_can_blocks_the_drawer_and_that_moves_take_time(problem):
    route = find_route(problem, torch.Generator().manual_seed(0))
    drawer = route.leads[1:2]
    opened = route.states[1, drawer]
    assert problem.critic(problem.start[None], drawer, opened) < MIN_REACHABILITY
    chances = [float(problem.critic(route.states[:1], drawer, opened, steps)) for steps in (1, 10, 20, 40, 200)]
    assert chances == sorted(chances)
    assert chances[0] < 0.01 < 0.5 < chances[-1]


def test_a_warm_start_keeps_the_rest_of_the_plan_without_searching_as_deep(problem, monkeypatch):
    from gengoal.affordance.beam import Beam

    route = find_route(problem, torch.Generator().manual_seed(0))
    grown, levels = Beam.grown, []
    monkeypatch.setattr(Beam, "grown", lambda *arguments: levels.append(1) or grown(*arguments))
    rest = find_route(replace(problem, start=route.states[0]), torch.Generator().manual_seed(1), route)
    assert rest.leads.tolist() == route.leads[1:].tolist()
    assert len(levels) < len(rest)


def test_a_seed_repeats_its_plan(agent):
    first, second = (agent.plan(START, GOAL, seed=5) for _ in range(2))
    assert first.subgoals == second.subgoals


def test_only_the_drawer_can_hide_the_mushroom(problem):
    affordance, generator = problem.affordance, torch.Generator().manual_seed(0)
    drawer, mushroom = find_route(problem, generator).leads[1:3]
    choices = torch.randint(affordance.choices, (3000,), generator=generator)
    choices = choices[(choices // WAYS != drawer) & (choices // WAYS != mushroom)]
    states = problem.start.repeat(len(choices), 1, 1)
    states[:, mushroom, :2] = torch.rand(len(choices), 2, generator=generator) * 2 - 1
    after = affordance(states, choices, 2 * torch.randn(len(choices), 2, generator=generator))
    assert after[:, mushroom, 2].all()


def test_many_pairs_get_the_plans_that_each_would_alone(agent):
    pairs = [(START, GOAL), (GOAL, START), (START, START), (START, np.zeros((64, 64, 3), np.uint8))] * 3
    plans, alone = agent.plan_many(pairs, seed=3), [agent.plan(*pair, seed=3) for pair in pairs]
    assert [plan.status for plan in plans] == ["ok", "ok", "already_at_goal", "unfamiliar_scene"] * 3
    together, apart = ([subgoal.state for plan in each for subgoal in plan.subgoals] for each in (plans, alone))
    np.testing.assert_allclose(together, apart, atol=1e-4)
    assert agent.plan_many([]) == []
    with pytest.raises(InputError, match=r"pairs\[0\] is not a start and a goal"):
        agent.plan_many([START, GOAL])


def test_subgoals_are_drawn_once_and_only_when_asked_for(agent):
    calls = []
    for model in agent.models:
        model.decoder.register_forward_hook(lambda *_: calls.append(1))
    plan = agent.plan(START, GOAL)
    assert (len(plan.subgoals), calls) == (4, [])
    assert ({subgoal.image.size for subgoal in plan.subgoals}, calls) == ({plan.start.size}, [1])


def test_mppi_improves_a_route_whose_places_are_off(problem):
    route = find_route(problem, torch.Generator().manual_seed(0))
    off = route.noise[None] + 1.0
    refined = refine(problem, route.choices[None], off, torch.Generator().manual_seed(0))
    assert refined.cost < problem.unroll(route.choices[None], off)[2] - 0.1
    assert problem.unroll(route.choices[None], route.noise[None])[2].item() == pytest.approx(route.cost, abs=1e-3)
