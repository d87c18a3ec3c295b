import numpy as np
import pytest
from conftest import ROBOTS
from presets import limit_steps

import gengoal
from gengoal.robots import make_robot
from gengoal.robots.sim.wiping import SPOTS
from gengoal.rollout import rollout


def over_the_dirt(height):
    robot = make_robot("sim-panda", "wipe")
    robot.reset(robot.dirt[SPOTS // 2] + (0, 0, height), dirty=True)
    return robot


def test_the_stiffness_in_an_action_sets_the_force_on_the_board():
    pushes = []
    for stiffness in (200, 800):
        robot = over_the_dirt(0.024)
        for _ in range(20):
            robot.step(np.array([0, 0, -0.003, 1500, 1500, stiffness, 0]))
        robot.peak_force = 0
        robot.step(np.array([0, 0, 0, 1500, 1500, stiffness, 0]))
        robot.peak_force = 0
        robot.step(np.array([0, 0, 0, 1500, 1500, stiffness, 0]))
        pushes.append(robot.peak_force)
    np.testing.assert_allclose(pushes, [200 * 0.02, 800 * 0.02], rtol=0.25)


def test_a_sponge_that_barely_presses_wipes_nothing():
    robot = over_the_dirt(0.022)
    for step in range(16):
        robot.step(np.array([0, 0.003 * (-1) ** (step // 4), -0.001, 1500, 1500, 100, 0]))
    assert robot.peak_force > 0
    assert len(robot.dirt) == SPOTS


@pytest.mark.parametrize("robot", ROBOTS)
@pytest.mark.slow
def test_the_bundled_policy_wipes(robot):
    assert gengoal.evaluate(robot, scene="wipe", episodes=8, seed=21, workers=1).success >= 0.75


def test_the_bundled_policy_softens_on_the_board_and_refuses_another_scene():
    bed, agent = gengoal.robots.testbed("sim-panda", "wipe"), gengoal.Agent.from_pretrained("wiper")
    agent.reset(bed.begin("wipe", 21).goal_image)
    steps = list(rollout(bed, agent, 200))
    in_air, lowest = steps[0][1], min(steps, key=lambda step: step[0].proprio[2])[1]
    assert lowest[5] < 0.5 * min(in_air[5], *lowest[3:5])
    assert (agent.status, steps[-1][1][-1]) == ("reached", 0)  # It holds still without dropping the sponge.
    assert agent.plan(gengoal.snap("sim-panda").picture, steps[0][0].image).status == "unfamiliar_scene"


def test_wiping_demonstrations_train_with_no_download(cli, tmp_path, monkeypatch):
    limit_steps(monkeypatch)
    monkeypatch.setattr("gengoal.encoders.dino.DinoEncoder.download", None)
    gengoal.collect("sim-widowx", 6, "data", scene="wipe", workers=1)
    status, out, _ = cli("train", "data", "--out", "model")
    assert (status, "pixels encoder" in out) == (0, True)
    agent, (episode, *_) = gengoal.Agent.from_pretrained("model"), gengoal.load_episodes("data")
    agent.reset(episode.images[-1])
    assert (agent.select_action(episode.images[0], episode.proprio[0])[3:6] >= 400).all()
    assert agent.model.weights() == (tmp_path / "model/model.safetensors").read_bytes()
