"""Goals in words, with the bundled predictors."""

import bench
import numpy as np
import pytest
from conftest import ROBOTS, START
from PIL import Image, ImageSequence

import gengoal
from gengoal import Instruction
from gengoal.robots.sim.body import SimArm
from gengoal.rollout import rollout

PUT_IN = "open the drawer, then put the mushroom in it"


def ends(plan):
    return np.array([subgoal.state for subgoal in plan.subgoals])


def middle(image, channel):
    """Of the pixels that are strongly of one primary colour, in pixels of 256."""
    pixels = np.asarray(image.convert("RGB"), float)
    others = np.delete(pixels, channel, 2).max(2)
    return np.argwhere((pixels[..., channel] > (2.5, 1.6, 1.5)[channel] * others) & (pixels.max(2) > 70)).mean(0)[::-1]


def test_the_video_moves_what_is_named_or_in_the_way_and_nothing_else(cli):
    status, out, _ = cli("imagine", "--start", START, "--instruction", PUT_IN, "--out", "video.gif")
    assert (status, out.split()[:2]) == (0, ["ok:", "3"])
    frames = [frame.copy() for frame in ImageSequence.Iterator(Image.open("video.gif"))]
    red, green, blue = (np.array([middle(frame, channel) for frame in (frames[0], frames[-1])]) for channel in range(3))
    assert len(frames) > 15
    assert np.abs(red[1] - (195, 135)).max() < 10
    assert np.linalg.norm(green[1] - green[0]) > 30
    assert np.linalg.norm(blue[1] - blue[0]) < 1


@pytest.mark.parametrize(
    "text",
    [
        "OPEN THE DRAWER, THEN PUT THE MUSHROOM IN IT!",
        "Could you please pull the drawer open and drop the toadstool inside? Thanks.",
        "1. Open the drawer\n2. Put the mushroom in it\n",
        "\u201cPlace the red mushroom in the drawer after opening it\u201d",
        "put the mushroom in the drawer",
    ],
)
def test_other_words_for_one_task_give_the_same_plan(agent, text):
    usual, other = (ends(agent.plan(START, Instruction(each))) for each in (PUT_IN, text))
    np.testing.assert_allclose(other[:, [0, 1, 3]], usual[:, [0, 1, 3]], atol=0.04)


@pytest.mark.parametrize(("text", "axis", "sign"), [("to the left", 0, -1), ("right", 0, 1), ("towards me", 1, 1)])
def test_a_direction_is_the_cameras(agent, text, axis, sign):
    robot, _ = bench.laid_out("shut", "table", "drawer")
    robot.put({"can": np.array([0.22, -0.06, 0]), "pot": np.array([0.37, -0.145 if sign > 0 else 0.025, 0])})
    plan = agent.plan(robot.render(256), Instruction(f"move the can {text}"))
    assert sign * (middle(plan.goal, 1) - middle(plan.start, 1))[axis] > 12


@pytest.mark.parametrize("arm", ROBOTS)
def test_an_instruction_is_carried_out_with_the_steps_that_it_leaves_out(agent, arm):
    robot, _ = bench.laid_out("shut", "front", "drawer", arm=arm)
    agent.reset(Instruction("put the mushroom in the pot and close the drawer"))
    for _ in rollout(robot, agent, 400):
        pass
    assert (agent.status, bench.places(robot)) == ("reached", ("shut", "table", "pot"))


def test_steps_that_come_to_nothing_are_still_done(agent):
    robot, _ = bench.laid_out("shut", "table", "table")
    agent.reset(Instruction("open the drawer and then shut it again"))
    travel = [robot.layout().drawer for _ in rollout(robot, agent, 200)]
    assert (agent.status, max(travel) > 0.07, travel[-1] < 0.02) == ("reached", True, True)


@pytest.mark.parametrize(
    ("places", "text"),
    [
        (("open", "table", "table"), "open the drawer"),
        (("shut", "front", "table"), "close the drawer"),
        (("shut", "table", "pot"), "put the mushroom in the pot"),
        (("shut", "table", "drawer"), "put the mushroom in the drawer"),
    ],
)
def test_what_is_so_already_is_left_alone(agent, places, text):
    plan = agent.reset(Instruction(text), start=bench.picture(*places))
    assert (plan.status, agent.status) == ("already_at_goal", "reached")


@pytest.mark.parametrize(
    ("text", "status", "cause"),
    [
        ("put the banana in the drawer", 2, '"banana" is not among the objects'),
        ("open the drawer and move the purple can", 2, "purple"),
        ("what is the weather like in Paris?", 2, "no task"),
        ("don't open the drawer", 2, "no task"),
        ("The pot mustn't be moved.", 2, "prohibition"),
        ("the drawer is open", 2, "no task"),
        (" \n", 2, "empty"),
        ("open the drawer, " * 30, 2, "too long"),
        ("put the mushroom under the can", 2, "no task"),
        ("put the can in the pot", 3, "no demonstrated moves"),
        ("put the pot in the drawer", 3, "no demonstrated moves"),
    ],
)
def test_a_refusal_says_why_and_the_arm_stays(cli, monkeypatch, tmp_path, text, status, cause):
    moves, reset = [], gengoal.Agent.reset

    def watched(*arguments, **options):
        monkeypatch.setattr(SimArm, "step", lambda *_: moves.append(1))
        return reset(*arguments, **options)

    monkeypatch.setattr(gengoal.Agent, "reset", watched)
    for command in (("imagine", "--start", START), ("run", "--robot", "sim-widowx")):
        code, _, err = cli(*command, "--instruction", text)
        assert (code, cause in err) == (status, True), err
    assert (moves, list(tmp_path.iterdir())) == ([], [])


@pytest.mark.parametrize(
    ("absent", "text"),
    [("can", "move the can away"), ("pot", "put the mushroom in the pot"), ("mushroom", "put the mushroom in the pot")],
)
def test_a_known_object_that_is_not_there_is_refused(agent, absent, text):
    robot, _ = bench.laid_out("open", "table", "table")
    robot.put({absent: np.array([5.0, 5.0, 0])})
    plan = agent.plan(robot.observe().image, Instruction(text))
    assert (plan.status, "not in" in plan.reason) == ("unreachable", True)


def test_goals_do_not_mix_and_one_is_needed(refused):
    assert "one of" in refused("plan", "--start", START, "--goal", START, "--instruction", PUT_IN)
    assert "one of" in refused("plan", "--start", START)
    assert "no instructions" in refused("plan", "--start", START, "--instruction", PUT_IN, "--model", "prior-widowx")


def test_a_saved_model_keeps_its_predictor(agent, tmp_path):
    agent.save_pretrained(tmp_path)
    plans = [each.plan(START, Instruction(PUT_IN)) for each in (agent, gengoal.Agent.from_pretrained(tmp_path))]
    np.testing.assert_array_equal(*map(ends, plans))


def test_exploration_practises_a_list_of_instructions(cli, refused, tmp_path):
    texts = ["Put the mushroom in the pot", "Take the mushroom out of the pot"]
    (tmp_path / "list.txt").write_text("\r\n".join(["# Chores", *texts, ""]), "utf-16")
    command = ["explore", "--robot", "sim-panda", "--episodes", 3, "--out", "run", "--instructions", "list.txt"]
    assert "unicorn" in refused(*command, "--instruction", "put the unicorn in the pot")
    assert cli(*command)[0] == 0
    assert [episode.instruction for episode in gengoal.load_episodes("run")] == [texts[i].lower() for i in (0, 1, 0)]
    assert "other data" in refused(*command, "--instruction", "open the drawer")
