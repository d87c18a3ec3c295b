"""A lab model's pose error, and how often it accepts a goal that is not met or refuses one that is valid.

python benchmarks/lab_answers.py MODEL --robot sim-widowx --scene lab-1 [--count 50]
"""

import argparse
from collections.abc import Callable
from functools import partial

import mujoco
import numpy as np
from PIL import Image

import gengoal
from gengoal.evaluation import wilson_interval
from gengoal.latent import rotate_points
from gengoal.parallel import map_jobs
from gengoal.pilots import pilot_of
from gengoal.robots import testbed
from gengoal.robots.sim.robot import SimRobot
from gengoal.robots.sim.trials import stage_trial
from gengoal.rollout import rollout

SEED = 8000


def topple_bottle(robot: SimRobot, agent: gengoal.Agent, index: int) -> bool:
    rng, goal = stage_trial(robot, "move-packet", SEED, index).rng, robot.render()
    azimuth, spec, joint = rng.uniform(0, 2 * np.pi), robot.scene.objects["bottle"], robot.data.joint("bottle")
    joint.qpos[2:] = spec.half_length, *np.sqrt(0.5) * np.array([1, np.cos(azimuth), np.sin(azimuth), 0])
    mujoco.mj_forward(robot.model, robot.data)
    return agent.plan(robot.render(), goal).status == "already_at_goal"


def turn_object(robot: SimRobot, agent: gengoal.Agent, index: int) -> bool:
    """By 20 to 45 degrees."""
    rng, goal, layout = stage_trial(robot, "move-packet", SEED, index).rng, robot.render(), robot.layout()
    name, angle = ("packet-1", "cube", "pan")[index % 3], rng.choice((-1, 1)) * np.radians(rng.uniform(20, 45))
    robot.put({name: layout.objects[name]}, {name: layout.yaws[name] + angle})
    return agent.plan(robot.render(), goal).status == "already_at_goal"


def move_identical_objects(robot: SimRobot, agent: gengoal.Agent, index: int) -> bool:
    goal = stage_trial(robot, "move-both-packets", SEED, index).goal_image
    return agent.plan(robot.render(), goal).status == "already_at_goal"


def hide_behind_arm(robot: SimRobot, agent: gengoal.Agent, index: int) -> bool:
    """The hand is between the camera and the cube, which the goal has in the drawer or on a packet."""
    staged = stage_trial(robot, ("stack", "put-away")[index % 2], SEED, index)
    cube = staged.trial.start.objects["cube"]
    ray = robot.scene.camera - cube
    robot.reset(staged.trial.start, cube + ray * 0.14 / ray[2] - (0, 0, 0.05))
    return agent.plan(robot.render(), staged.goal_image).status == "already_at_goal"


def take_from_hand(robot: SimRobot, agent: gengoal.Agent, index: int) -> bool:
    """The cube is removed from the scene on its way to the drawer."""
    staged = stage_trial(robot, "put-away", SEED, index)
    agent.reset(staged.goal_image)
    for _ in rollout(robot, agent, staged.step_limit):
        if robot.layout().objects["cube"][2] > 0.06:
            robot.put({"cube": np.array([-0.25, -0.25, 0])})
    return agent.status == "reached" and not robot.achieved(staged.trial.goal)


def paint_new_object(robot: SimRobot, agent: gengoal.Agent, index: int) -> bool:
    """A square of 9 px, of a random saturated colour, on a free part of the table."""
    staged = stage_trial(robot, "move-pan", SEED, index)
    goal, start = staged.goal_image.copy(), robot.render()
    color = Image.new("HSV", (1, 1), (int(staged.rng.integers(50, 220)), 220, 220)).convert("RGB").getpixel((0, 0))
    row, column = staged.rng.integers((70, 75), (95, 95))
    goal[row : row + 9, column : column + 9] = color
    return agent.plan(start, goal).status in ("ok", "already_at_goal")


def refuse_valid_goal(robot: SimRobot, agent: gengoal.Agent, index: int) -> bool:
    tasks = list(robot.scene.tasks)
    goal = stage_trial(robot, tasks[index % len(tasks)], SEED, index).goal_image
    return agent.plan(robot.render(), goal).status != "ok"


def read_poses(robot: SimRobot, agent: gengoal.Agent, index: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The model's state, and the true grasp pose of each object that is not in the shut drawer."""
    rng, scene = np.random.default_rng([SEED, index]), robot.scene
    layout = scene.lesson(rng)[0].start
    robot.vary_view(rng)
    robot.reset(layout, rng.uniform(*scene.parking))
    poses = {}
    for name, position in layout.objects.items():
        offset, yaw = np.array(scene.grasps[name]), layout.yaws[name]
        if name != "cube" or layout.place_of(name) != "drawer" or layout.drawer > 0.04:
            poses[name] = np.array([*position + np.append(rotate_points(offset, yaw), offset[2]), yaw])
    return pilot_of(agent.model).perceive([Image.fromarray(robot.render())])[0][0].state, poses


def report_pose_errors(agent: gengoal.Agent, robot: SimRobot, samples: list) -> None:
    """The probe is affine for positions and a constant for yaws, for each object, and is fitted on the other half."""
    hand, position_errors, yaw_errors, missed_count = agent.model.parts.hand, [], [], 0
    for name, spec in robot.scene.objects.items():
        states, truth = map(
            np.stack, zip(*[(state, poses[name]) for state, poses in samples if name in poses], strict=True)
        )
        positions = states[..., :3] / hand.scales[:3] + hand.offsets[:3] + (robot.origin, 0, 0)
        distances = np.nan_to_num(np.linalg.norm(positions - truth[:, None, :3], axis=2), nan=np.inf)
        classes = agent.model.parts.space.slot_classes
        distances[:, classes != np.bincount(classes[distances.argmin(1)]).argmax()] = np.inf
        is_found, estimates = distances.min(1) < 0.05, states[np.arange(len(states)), distances.argmin(1)]
        inputs, truth = np.insert(estimates[is_found], 3, 1, axis=1), truth[is_found]
        missed_count, turns = missed_count + (~is_found).sum(), inputs[:, 4] - truth[:, 3]
        turns = np.array([spec.wrap_yaw(turn) for turn in turns])
        for fitted, scored in ((slice(0, None, 2), slice(1, None, 2)), (slice(1, None, 2), slice(0, None, 2))):
            probe = np.linalg.lstsq(inputs[fitted, :4], truth[fitted, :3], rcond=None)[0]
            position_errors += np.linalg.norm(inputs[scored, :4] @ probe - truth[scored, :3], axis=1).tolist()
            yaw_errors += np.abs(turns[scored] - np.median(turns[fitted])).tolist() if spec.symmetry_order else []
    print(f"{len(position_errors)} poses, and {missed_count} objects not found")
    print("position error in mm: median, 90th percentile", np.round(1000 * np.quantile(position_errors, [0.5, 0.9]), 1))
    print("yaw error in degrees: the same", np.round(np.degrees(np.quantile(yaw_errors, [0.5, 0.9])), 1))


def run_case(args: argparse.Namespace, agent: gengoal.Agent, case: Callable, index: int) -> object:
    return case(testbed(args.robot, args.scene).robot, agent, index)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--robot", default="sim-widowx")
    parser.add_argument("--scene", default="lab")
    parser.add_argument("--count", type=int, default=50, help="of each case")
    args = parser.parse_args()
    agent = gengoal.Agent.from_pretrained(args.model)

    def run_cases(case: Callable, count: int) -> list:
        return map_jobs(partial(run_case, args, agent, case), range(count), None, False)

    report_pose_errors(agent, testbed(args.robot, args.scene).robot, run_cases(read_poses, 4 * args.count))
    cases = topple_bottle, turn_object, move_identical_objects, hide_behind_arm, take_from_hand, paint_new_object
    for case in (*cases, refuse_valid_goal):
        wrong = np.flatnonzero(run_cases(case, args.count))
        interval = np.round(wilson_interval(len(wrong), args.count), 2)
        print(f"{case.__name__}: wrong in {len(wrong)} of {args.count} {interval}, at {wrong.tolist()}")


if __name__ == "__main__":
    main()
