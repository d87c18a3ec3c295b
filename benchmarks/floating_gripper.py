"""A scene that shares no geometry, units, action convention or demonstrator with `--scene lab`.

A floating gripper, a wooden drawer that slides sideways, two long packets printed in the same five colours, and
clutter that changes in every episode. Proprioception is in millimetres and degrees, and actions are in [-1, 1].

    python benchmarks/floating_gripper.py collect data.npz --instance 1 --episodes 1000 [--sloppy]
    gengoal train data.npz --out model
    python benchmarks/floating_gripper.py score model --instance 1 --episodes 50 [--planner none]
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import mujoco
import numpy as np

import gengoal
from gengoal.evaluation import wilson_interval
from gengoal.latent import wrap_angle
from gengoal.parallel import map_jobs
from gengoal.robots.sim.lab.textures import generate_print, generate_wood, sample_palette, tile_cube
from gengoal.robots.sim.rendering import Renderer

MAX_STEPS, TRAVEL, DRAWER_X, DRAWER_Y, CARRY_HEIGHT = 320, 0.11, -0.18, 0.05, 0.12
STEP_SIZES = np.array([0.025, 0.025, 0.025, 0.25])
POSITION_TOLERANCE, YAW_TOLERANCE = 0.03, np.radians(20)
CLUTTER_COUNT = 3
TASKS = {
    "1 move": (0.0, ("table", "table"), 0.0, ("table", None)),
    "1 shut": (TRAVEL, ("table", "table"), 0.0, (None, None)),
    "2 move both": (0.0, ("table", "table"), 0.0, ("table", "table")),
    "2 unblock, open": (0.0, ("front", "table"), TRAVEL, ("table", None)),
    "3 put away": (0.0, ("table", "table"), 0.0, ("inside", None)),
    "3 take out": (0.0, ("inside", "table"), 0.0, ("table", None)),
    "4 unblock, put away": (0.0, ("table", "front"), 0.0, ("inside", "table")),
    "4 unblock, take out": (0.0, ("inside", "front"), 0.0, ("table", "table")),
}
"""The drawer and the packets' sites at the start, then at the goal. A packet with None stays."""


@dataclass(frozen=True)
class Variant:
    instance: int
    has_cubes: bool


def build_xml(variant: Variant) -> str:
    def repeat(template: str, *columns: object) -> str:
        return "".join(template.format(*row) for row in zip(*columns, strict=True))

    size = ".013 .013 .013" if variant.has_cubes else ".036 .016 .013"
    names, wood = ("wood", "print0", "print1", "clutter"), 'material="wood"'
    return f"""<mujoco><option timestep=".005" integrator="implicitfast" cone="elliptic" impratio="10"/>
    <visual><quality shadowsize="0" offsamples="0" numquads="1"/></visual>
    <asset>{repeat('<texture name="{0}" type="cube" builtin="flat" width="{1}"/>', names, (256, 64, 64, 64))}
    {repeat('<material name="{0}" texture="{0}" specular="0"/>', names)}</asset>
    <default><geom type="box" solref=".01 1" rgba=".5 .5 .5 1"/></default>
    <worldbody><light directional="true" dir=".2 .3 -1" diffuse=".5 .5 .5" castshadow="false"/>
    <camera pos="0 -.45 .56" xyaxes="1 0 0 0 .77 .64" fovy="42"/>
    <geom size=".5 .45 .02" pos="0 .05 -.02" {wood}/>
    <geom size=".06 .075 .003" pos="{DRAWER_X} {DRAWER_Y} .055" {wood}/>
    <geom size=".06 .003 .027" pos="{DRAWER_X} {DRAWER_Y - 0.073} .027" {wood}/>
    <body gravcomp="1">{repeat('<joint name="{}" type="slide" axis="{}"/>', "xyz", ("1 0 0", "0 1 0", "0 0 1"))}
      <joint name="yaw" axis="0 0 1" armature=".01"/><geom size=".014 .045 .012" pos="0 0 .06" mass=".5"/>
      <geom size=".012 .012 .03" pos="0 0 .1" mass=".1"/>
      {
        repeat(
            '''<body gravcomp="1"><joint name="f{0}" type="slide" axis="0 {1} 0" range="0 .04" damping="25"
        armature=".2"/><geom size=".009 .004 .03" pos="0 {2} .02" friction="2 .05" condim="4" mass=".03"/></body>''',
            (0, 1),
            (1, -1),
            (0.004, -0.004),
        )
    }</body>
    <body name="drawer" pos="{DRAWER_X} {DRAWER_Y} 0">
      <joint type="slide" axis="1 0 0" range="0 {TRAVEL}" damping="4" frictionloss=".5"/>
      <geom size=".055 .067 .002" pos="0 0 .003" {wood}/><geom size=".003 .067 .024" pos=".057 0 .026" {wood}/>
      <geom size=".003 .067 .02" pos="-.053 0 .022" {wood}/><geom size=".055 .002 .012" pos="0 .066 .015" {wood}/>
      <geom size=".055 .002 .012" pos="0 -.066 .015" {wood}/><geom size=".017 .009 .008" pos=".077 0 .028" {wood}/>
    </body>
    {repeat('<body><freejoint/><geom size="{}" mass=".04" material="print{}"/></body>', [size] * 2, (0, 1))}
    {
        CLUTTER_COUNT
        * '<body mocap="true"><geom size=".025 .014 .01" material="clutter" contype="0" conaffinity="0"/></body>'
    }
    </worldbody><contact><exclude body1="world" body2="drawer"/></contact>
    <equality><joint joint1="f0" joint2="f1"/></equality>
    <actuator>{repeat('<position joint="{}" kp="1500" kv="50" forcerange="-30 30"/>', "xyz")}
      <position joint="yaw" kp="20" kv=".8"/><position joint="f0" kp="300"/><position joint="f1" kp="300"/>
    </actuator></mujoco>"""


@dataclass
class State:
    drawer: float
    packets: np.ndarray
    """(2, 4): x, y, z and yaw."""


def create_quaternions(yaws: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(yaws / 2), 0 * yaws, 0 * yaws, np.sin(yaws / 2)])


class Scene:
    """An action is three displacements, three turns of which only the last acts, and +1 to close the gripper."""

    def __init__(self, variant: Variant) -> None:
        rng, self.model = (
            np.random.default_rng([9, variant.instance]),
            mujoco.MjModel.from_xml_string(build_xml(variant)),
        )
        palette, self.yaw_period = sample_palette(rng), np.pi / 2 if variant.has_cubes else np.pi
        self.model.texture("wood").data[:] = tile_cube(wood := generate_wood(rng), wood)
        for name in ("print0", "print1", "clutter"):
            self.model.texture(name).data[:] = tile_cube(
                generate_print(rng, palette, 1), generate_print(rng, palette, 4)
            )
        self.data, self.renderer = mujoco.MjData(self.model), Renderer(self.model)

    def reset(self, state: State, hand: np.ndarray, episode_seed: int) -> None:
        """The lighting and the clutter depend only on `episode_seed`."""
        rng, data = np.random.default_rng(episode_seed), self.data
        mujoco.mj_resetData(self.model, data)
        data.qpos[:7], data.ctrl[:] = (*hand, 0.04, 0.04, state.drawer), (*hand, 0.04, 0.04)
        data.qpos[7:] = np.column_stack([state.packets[:, :3], create_quaternions(state.packets[:, 3])]).ravel()
        data.mocap_pos[:] = rng.uniform((-0.1, 0.2, 0.01), (0.24, 0.27, 0.01), (CLUTTER_COUNT, 3))
        data.mocap_quat[:] = create_quaternions(rng.uniform(0, np.pi, CLUTTER_COUNT))
        self.model.light_diffuse[0] = rng.uniform(0.35, 0.65)
        mujoco.mj_forward(self.model, data)

    def observe(self) -> tuple[np.ndarray, np.ndarray]:
        joints = self.data.qpos
        proprio = [*1000 * joints[:3], 180, 0, np.degrees(joints[3]) + 45, 1000 * (joints[4] + joints[5])]
        return self.renderer.render(self.data, 128), np.array(proprio, np.float32)

    def step(self, action: np.ndarray) -> None:
        data = self.data
        target = data.ctrl[:4].clip(data.qpos[:4] - STEP_SIZES, data.qpos[:4] + STEP_SIZES)
        target = target + STEP_SIZES * np.clip(action[[0, 1, 2, 5]], -1, 1)
        data.ctrl[4:] = -0.005 if action[6] > 0 else 0.04
        for point in np.linspace(data.ctrl[:4], target.clip((-0.2, -0.2, 0.012, -2), (0.24, 0.2, 0.2, 2)), 11)[1:]:
            data.ctrl[:4] = point
            mujoco.mj_step(self.model, data, 2)

    def get_state(self) -> State:
        packets = self.data.qpos[7:].reshape(2, 7)
        return State(self.data.qpos[6], np.column_stack([packets[:, :3], 2 * np.arctan2(packets[:, 6], packets[:, 3])]))

    def is_at(self, goal: State) -> bool:
        """A packet may be turned by half a turn, a cube by a quarter, and one inside the shut drawer by any angle."""
        state = self.get_state()
        errors, is_hidden = state.packets - goal.packets, goal.packets[:, 0] < DRAWER_X + 0.05
        return bool(
            np.linalg.norm(errors[:, :3], axis=1).max() < POSITION_TOLERANCE
            and (is_hidden | (np.abs(wrap_angle(errors[:, 3], self.yaw_period)) < YAW_TOLERANCE)).all()
            and abs(state.drawer - goal.drawer) < POSITION_TOLERANCE
            and self.data.qpos[4] > 0.03
        )


def sample_pose(site: str, drawer: float, obstacles: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    if site == "inside":
        return np.array([DRAWER_X + drawer + 0.008, DRAWER_Y, 0.018, 0]) + rng.uniform(-1, 1, 4) * (
            0.005,
            0.015,
            0,
            0.2,
        )
    if site == "front":
        return rng.uniform((-0.03, DRAWER_Y - 0.035, 0.013, -np.pi / 2), (-0.01, DRAWER_Y + 0.035, 0.013, np.pi / 2))
    while True:
        pose = rng.uniform((-0.08, -0.16, 0.013, -np.pi / 2), (0.2, 0.12, 0.013, np.pi / 2))
        is_clear_of_drawer = pose[0] > 0.08 or pose[1] < -0.09
        if is_clear_of_drawer and all(np.linalg.norm((pose - other)[:2]) > 0.1 for other in obstacles):
            return pose


def sample_state(drawer: float, sites: list[str], rng: np.random.Generator) -> State:
    poses: dict[int, np.ndarray] = {}
    for index in sorted((0, 1), key=lambda each: sites[each] == "table"):
        poses[index] = sample_pose(sites[index], drawer, list(poses.values()), rng)
    return State(drawer, np.stack([poses[0], poses[1]]))


def sample_hand(rng: np.random.Generator) -> np.ndarray:
    return rng.uniform((-0.1, -0.12, 0.11, -1), (0.18, 0.16, 0.17, 1))


def follow_waypoints(
    scene: Scene, waypoints: list[tuple[np.ndarray, float]], pause_rate: float, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """With noise. The hand waits three steps whenever the gripper changes."""
    last_grip = -1.0
    for point, grip in waypoints:
        for step in range(30):
            error = (point - scene.data.ctrl[:4]) / STEP_SIZES
            if np.linalg.norm(error) < 0.25 and (grip == last_grip or step >= 3):
                break
            x, y, z, turn = (error + rng.normal(0, 0.08, 4)).clip(-1, 1)
            yield np.array([x, y, z, 0, 0, turn, grip], np.float32)
            yield from (
                [np.array([0, 0, 0, 0, 0, 0, grip], np.float32)] * rng.integers(3, 9) * (rng.random() < pause_rate)
            )
        last_grip = grip


def plan_pick_and_place(source: np.ndarray, target: np.ndarray) -> list[tuple[np.ndarray, float]]:
    above_source, above_target = (np.array([*pose[:2], CARRY_HEIGHT, pose[3]]) for pose in (source, target))
    poses = above_source, source, source, above_source, above_target, target, target, above_target
    return list(zip(poses, (-1, -1, 1, 1, 1, 1, -1, -1), strict=True))


def record_demonstration(variant: Variant, is_sloppy: bool, seed: int) -> tuple[np.ndarray, ...]:
    """One move. A sloppy one may pause, regrasp, grasp up to 1.5 cm off centre, or close on nothing."""
    scene, rng = Scene(variant), np.random.default_rng([variant.instance, seed])
    drawer = TRAVEL * (rng.random() < 0.5)
    sites = ["inside" if rng.random() < 0.3 else "table", "front" if not drawer and rng.random() < 0.4 else "table"]
    state = sample_state(drawer, [sites[index] for index in rng.permutation(2)], rng)
    scene.reset(state, sample_hand(rng), seed)
    if "front" not in sites and rng.random() < 0.35:
        source, target = (np.array([DRAWER_X + 0.08 + each, DRAWER_Y, 0.028, 0]) for each in (drawer, TRAVEL - drawer))
        waypoints = plan_pick_and_place(source, target)
        del waypoints[3:5]
    else:
        source = state.packets[rng.choice([index for index in (0, 1) if drawer or state.packets[index, 2] < 0.015])]
        site = "inside" if drawer else "front"
        target = sample_pose(
            site if site not in sites and rng.random() < 0.5 else "table", drawer, list(state.packets), rng
        )
        offset = is_sloppy * rng.uniform(-0.015, 0.015)
        source, target = (
            pose + offset * np.array([np.cos(pose[3]), np.sin(pose[3]), 0, 0]) for pose in (source, target)
        )
        waypoints = plan_pick_and_place(source, target)
        if is_sloppy and rng.random() < 0.2:
            waypoints[3:3] = [(source, -1), (source, 1)]
    if is_sloppy and rng.random() < 0.1:
        waypoints = [(np.maximum(pose, (-1, -1, 0.055, -9)), grip) for pose, grip in waypoints]
    rows = []
    for action in follow_waypoints(scene, waypoints, 0.04 * is_sloppy, rng):
        rows.append((*scene.observe(), action))
        scene.step(action)
    return tuple(np.stack(column) for column in zip(*rows, strict=True))


def run_episode(variant: Variant, model: str, planner: str, job: tuple[str, int]) -> tuple[bool, str]:
    """Whether it succeeded, and the agent's last status."""
    (drawer, sites, goal_drawer, goal_sites), seed = TASKS[job[0]], job[1]
    scene, rng, agent = Scene(variant), np.random.default_rng(seed), gengoal.Agent.from_pretrained(model)
    roles = rng.permutation(2)
    start = sample_state(drawer, [sites[role] for role in roles], rng)
    goal = State(goal_drawer, start.packets.copy())
    for index, role in enumerate(roles):
        if site := goal_sites[role]:
            goal.packets[index] = sample_pose(site, goal_drawer, list(goal.packets), rng)
    scene.reset(goal, np.array([rng.uniform(-0.25, 0.25), 0.24, 0.14, 0]), seed)
    agent.reset(scene.observe()[0], planner=planner)
    scene.reset(start, sample_hand(rng), seed)
    for _ in range(MAX_STEPS):
        scene.step(agent.select_action(*scene.observe()))
        if agent.status != "running":
            break
    return scene.is_at(goal), agent.status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=("collect", "score"))
    parser.add_argument("path", help="the .npz to write, or the model to score")
    parser.add_argument("--instance", type=int, default=0, help="sets the wood and the prints")
    parser.add_argument("--cubes", action="store_true", help="26 mm cubes in place of the packets")
    parser.add_argument("--episodes", type=int, required=True, help="to collect, or to score for each task")
    parser.add_argument("--sloppy", action="store_true", help="demonstrations with pauses, regrasps and failures")
    parser.add_argument("--planner", choices=("mppi", "none"), default="mppi")
    args = parser.parse_args()
    variant = Variant(args.instance, args.cubes)
    if args.job == "collect":
        episodes = map_jobs(partial(record_demonstration, variant, args.sloppy), range(args.episodes), None, False)
        images, proprio, actions = (np.concatenate(column) for column in zip(*episodes, strict=True))
        terminals = np.concatenate([np.arange(len(episode[0]))[::-1] == 0 for episode in episodes])
        with open(args.path, "xb") as file:
            np.savez(file, observations=images, proprio=proprio, actions=actions, terminals=terminals)
        return
    jobs = [
        (task, 1_000_000 + 1000 * index + each) for index, task in enumerate(TASKS) for each in range(args.episodes)
    ]
    results = map_jobs(partial(run_episode, variant, args.path, args.planner), jobs, None, False)
    successes = np.reshape([success for success, _ in results], (-1, args.episodes))
    for name, row in [*zip(TASKS, successes, strict=True), ("mean", successes.ravel())]:
        low, high = wilson_interval(row.sum(), row.size)
        print(f"{name:22}{row.sum():4} of {row.size} ({low:.0%} to {high:.0%})")
    print("failures:", [(*job, status) for job, (success, status) in zip(jobs, results, strict=True) if not success])


if __name__ == "__main__":
    main()
