"""Goals from one video."""

import bench
import numpy as np
import pytest
from conftest import START
from PIL import Image

import gengoal
from gengoal import Demonstration
from gengoal.goals import demonstration
from gengoal.pictures import save_video
from gengoal.robots.sim.tasks import BLOCK, CAN_AWAY, MOVE_POT, OPEN, SHUT, TO_DRAWER, TO_POT
from gengoal.rollout import rollout


@pytest.fixture(scope="module")
def put_away(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "demo.mp4"
    bench.film(path, "shut", "front", "table", moves=(CAN_AWAY, OPEN, TO_DRAWER, SHUT))
    return Demonstration(path)


@pytest.mark.parametrize(
    ("places", "stages"),
    [
        (("shut", "front", "table"), 4),
        (("shut", "table", "pot"), 3),
        (("open", "table", "table"), 2),
        (("open", "table", "drawer"), 1),
        (("shut", "front", "drawer"), 1),
        (("shut", "table", "drawer"), 0),
    ],
)
def test_what_is_done_is_skipped(agent, put_away, places, stages):
    plan = agent.plan(bench.picture(*places), put_away)
    assert (plan.status, len(plan.subgoals)) == ("ok" if stages else "already_at_goal", stages)


def test_an_undone_step_is_done_again(agent, put_away):
    (robot, trial), undone = bench.laid_out("shut", "front", "table"), False
    agent.reset(put_away)
    for _ in rollout(robot, agent, 600):
        if not undone and bench.places(robot) == ("shut", "table", "drawer"):
            robot.put({"mushroom": trial.start.objects["mushroom"]})
            undone = True
    assert (undone, agent.status, bench.places(robot)) == (True, "reached", ("shut", "table", "drawer"))


def test_a_step_goes_to_its_object_wherever_that_is_now_at_any_frame_rate(agent, tmp_path):
    shown = bench.film(tmp_path / "demo.mp4", "shut", "table", "table", moves=(TO_POT, MOVE_POT, BLOCK), repeat=6)
    robot, trial = bench.laid_out("shut", "table", "table", seed=3)
    assert np.linalg.norm(trial.start.objects["pot"] - shown.start.objects["pot"]) > 0.06
    agent.reset(Demonstration(tmp_path / "demo.mp4"))
    for _ in rollout(robot, agent, 400):
        pass
    assert (agent.status, bench.places(robot)) == ("reached", ("shut", "front", "pot"))


def test_the_film_of_a_run_serves_as_a_demonstration(cli):
    assert cli("run", "--robot", "sim-widowx", "--task", "put-away", "--seed", 4, "--out", "demo.mp4")[0] == 0
    status, report, _ = cli("plan", "--start", START, "--demo", "demo.mp4", "--json")
    assert (status, len(report["subgoals"])) == (0, 4)


def test_videos_that_show_no_task_are_refused(cli, refused, tmp_path, put_away, monkeypatch):
    robot, _ = bench.laid_out("shut", "table", "table", arm="sim-widowx")
    waving = []
    for step in range(30):
        robot.step(np.array([0.01, 0.02 * np.sign(np.cos(step / 4)), 0, 1]))
        waving.append(Image.fromarray(robot.render(128)))
    save_video(waving, 10, tmp_path / "idle.mp4")
    save_video([frame.rotate(180) for frame in waving], 10, tmp_path / "other.mp4")
    (tmp_path / "text.mp4").write_text("no video")
    plan = ("plan", "--start", START, "--demo")
    assert "nothing happens" in refused("run", "--robot", "sim-widowx", "--demo", "idle.mp4")
    assert "cannot decode" in refused(*plan, "text.mp4")
    assert "no video at" in refused(*plan, "absent.mp4")
    status, _, err = cli(*plan, "other.mp4")
    assert (status, "other.mp4 does not show" in err) == (3, True)
    monkeypatch.setattr(demonstration, "MAX_MINUTES", 0.1)
    with pytest.raises(gengoal.InputError, match="too long"):
        Demonstration(put_away.path)
