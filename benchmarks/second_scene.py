"""A second scene that shares no geometry, colour, action convention or demonstrator with the bundled one.

A floating gripper, a drawer that slides sideways and is shut by pushing, and two blocks, at 64 px.

    python benchmarks/second_scene.py collect runs/second/data.npz
    gengoal train runs/second/data.npz --out runs/second/model --minutes 15
    python benchmarks/second_scene.py score runs/second/model
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import mujoco
import numpy as np

import gengoal
from gengoal.explore.random_actions import RandomActions
from gengoal.parallel import map_jobs
from gengoal.robots.sim.rendering import Renderer

STEP, TRAVEL, MAX_STEPS = 0.025, 0.1, 320
SLOT_X, DRAWER_Y = -0.18, 0.04
LOOKS = {
    "plain": (
        "0.8 0.8 0.75",
        "0.45 0.3 0.2",
        "0.7 0.5 0.3",
        "0.2 0.2 0.2",
        "0.6 0.2 0.8",
        "0.1 0.7 0.8",
        "0.4 0.4 0.45",
    ),
    "muted": (
        "0.3 0.4 0.3",
        "0.6 0.6 0.7",
        "0.6 0.6 0.7",
        "0.9 0.8 0.2",
        "0.9 0.45 0.1",
        "0.85 0.15 0.15",
        "0.9 0.9 0.9",
    ),
    "warm": (
        "0.6 0.45 0.3",
        "0.25 0.25 0.3",
        "0.9 0.9 0.85",
        "0.5 0.5 0.5",
        "0.9 0.8 0.1",
        "0.2 0.3 0.8",
        "0.15 0.15 0.15",
    ),
}
"""Table, cabinet, drawer, handle, block 0, block 1, gripper."""
CAMERA = 'pos="0 -.42 .5" xyaxes="1 0 0 0 .75 .66"'
MOVED = 'pos=".18 -.39 .53" xyaxes=".906 .423 0 -.33 .707 .63"'
"""For a look such as `warm-moved`: 25 degrees round the table, and a little higher."""


def scene_xml(look: str) -> str:
    look, _, moved = look.partition("-")
    table, cabinet, drawer, handle, first, second, gripper = (f'rgba="{rgb} 1"' for rgb in LOOKS[look])
    fingers = "".join(
        f"""<body gravcomp="1"><joint name="f{i}" type="slide" axis="0 {s} 0" range="0 0.036" damping="25"
        armature="0.2"/><geom size=".009 .004 .03" pos="0 {s * 0.004} .02" friction="2 .05" condim="4"
        mass=".03" {gripper}/></body>"""
        for i, s in enumerate((1, -1))
    )
    slides = "".join(
        f'<joint name="{a}" type="slide" axis="{v}"/>' for a, v in zip("xyz", ("1 0 0", "0 1 0", "0 0 1"), strict=True)
    )
    return f"""<mujoco><option timestep=".005" integrator="implicitfast" cone="elliptic" impratio="10"/>
    <visual><quality shadowsize="0" offsamples="0" numquads="1"/></visual>
    <default><geom type="box" solref=".01 1"/></default>
    <worldbody><light directional="true" dir=".2 .3 -1" diffuse=".5 .5 .5" castshadow="false"/>
    <camera {MOVED if moved else CAMERA} fovy="45"/>
    <geom type="plane" size=".45 .35 1" {table}/>
    <geom size=".055 .06 .003" pos="{SLOT_X} {DRAWER_Y} .055" {cabinet}/>
    <geom size=".055 .003 .027" pos="{SLOT_X} {DRAWER_Y - 0.058} .027" {cabinet}/>
    <body gravcomp="1">{slides}<geom size=".014 .045 .012" pos="0 0 .06" mass=".5" {gripper}/>
      <geom size=".012 .012 .03" pos="0 0 .1" mass=".1" {gripper}/>{fingers}</body>
    <body name="drawer" pos="{SLOT_X} {DRAWER_Y} 0">
      <joint type="slide" axis="1 0 0" range="0 {TRAVEL}" damping="4" frictionloss=".5"/>
      <geom size=".05 .052 .002" pos="0 0 .003" {drawer}/><geom size=".003 .052 .024" pos=".052 0 .026" {drawer}/>
      <geom size=".003 .052 .02" pos="-.047 0 .022" {drawer}/><geom size=".05 .002 .012" pos="0 .051 .015" {drawer}/>
      <geom size=".05 .002 .012" pos="0 -.051 .015" {drawer}/><geom size=".016 .009 .008" pos=".071 0 .028" {handle}/>
    </body>
    <body><freejoint/><geom size=".018 .018 .018" mass=".04" {first}/></body>
    <body><freejoint/><geom size=".018 .018 .018" mass=".04" {second}/></body></worldbody>
    <contact><exclude body1="world" body2="drawer"/></contact>
    <equality><joint joint1="f0" joint2="f1"/></equality>
    <actuator>{"".join(f'<position joint="{a}" kp="1500" kv="50" forcerange="-30 30"/>' for a in "xyz")}
      <position joint="f0" kp="300"/><position joint="f1" kp="300"/></actuator></mujoco>"""


@dataclass
class State:
    drawer: float
    blocks: np.ndarray


class Bench:
    """Actions are in [-1, 1]: three displacements, and +1 to close the gripper."""

    def __init__(self, look: str) -> None:
        self.model = mujoco.MjModel.from_xml_string(scene_xml(look))
        self.data = mujoco.MjData(self.model)
        self.renderer = Renderer(self.model)

    def reset(self, state: State, hand: np.ndarray) -> None:
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[:6] = (*hand, 0.036, 0.036, state.drawer)
        self.data.qpos[6:].reshape(2, 7)[:, :3] = state.blocks
        self.data.ctrl[:3] = hand
        mujoco.mj_forward(self.model, self.data)

    def state(self) -> State:
        return State(self.data.qpos[5], self.data.qpos[6:].reshape(2, 7)[:, :3].copy())

    def observe(self) -> tuple[np.ndarray, np.ndarray]:
        return self.renderer.render(self.data, 64), self.data.qpos[:4].astype(np.float32)

    def step(self, action: np.ndarray) -> None:
        target = self.data.ctrl[:3].clip(self.data.qpos[:3] - STEP, self.data.qpos[:3] + STEP)
        target += STEP * np.clip(action[:3], -1, 1)
        self.data.ctrl[3:] = -0.005 if action[3] > 0 else 0.036
        for point in np.linspace(self.data.ctrl[:3], target.clip((-0.2, -0.18, 0.014), (0.22, 0.18, 0.2)), 11)[1:]:
            self.data.ctrl[:3] = point
            mujoco.mj_step(self.model, self.data, 2)

    def achieved(self, goal: State) -> bool:
        now = self.state()
        placed = np.linalg.norm(now.blocks - goal.blocks, axis=1).max() < 0.03
        return bool(placed and abs(now.drawer - goal.drawer) < 0.025 and self.data.qpos[3] > 0.026)


def spot(place: str, drawer: float, avoid: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    if place == "in":
        return np.array([SLOT_X + drawer + 0.005, DRAWER_Y, 0.023]) + rng.uniform(-0.008, 0.008, 3) * (1, 1, 0)
    if place == "front":
        return np.array([rng.uniform(-0.055, -0.03), DRAWER_Y + rng.uniform(-0.02, 0.02), 0.018])
    while True:
        point = np.array([rng.uniform(0.05, 0.2), rng.uniform(-0.13, 0.1), 0.018])
        if all(np.linalg.norm(point - other) > 0.07 for other in avoid):
            return point


def arrange(drawer: float, places: list[str], avoid: list[np.ndarray], rng: np.random.Generator) -> State:
    first = spot(places[0], drawer, avoid, rng)
    return State(drawer, np.stack([first, spot(places[1], drawer, [*avoid, first], rng)]))


def script(bench: Bench, waypoints: list[tuple[np.ndarray, float]], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Go through the waypoints with noise, and wait three steps whenever the gripper changes."""
    last = -1.0
    for point, grip in waypoints:
        for step in range(25):
            gap = point - bench.data.ctrl[:3]
            if np.linalg.norm(gap) < 0.009 and (grip == last or step >= 3):
                break
            yield np.append((gap / STEP + rng.normal(0, 0.12, 3)).clip(-1, 1), grip).astype(np.float32)
        last = grip


def demonstrate(look: str, seed: int) -> tuple[np.ndarray, ...]:
    bench, rng = Bench(look), np.random.default_rng(seed)
    drawer = TRAVEL * (rng.random() < 0.5)
    places = [str(rng.choice(("table", "in"), p=(0.7, 0.3))), "front" if not drawer and rng.random() < 0.4 else "table"]
    state = arrange(drawer, [places[i] for i in rng.permutation(2)], [], rng)
    bench.reset(state, rng.uniform((-0.1, -0.12, 0.1), (0.18, 0.12, 0.16)))

    def above(point: np.ndarray) -> np.ndarray:
        return np.append(point[:2], 0.11)

    handle = np.array([SLOT_X + 0.075 + drawer, DRAWER_Y, 0.028])
    if "front" not in places and rng.random() < 0.35:
        if drawer:
            behind, shut = handle + np.array([0.035, 0, 0]), handle + np.array([0.017 - TRAVEL, 0, 0])
            route = [(above(behind), 1.0), (behind, 1.0), (shut, 1.0), (above(shut), -1.0)]
        else:
            out = handle + np.array([TRAVEL + 0.004, 0, 0])
            route = [(above(handle), -1.0), (handle, -1.0), (handle, 1.0), (out, 1.0), (out, -1.0), (above(out), -1.0)]
    else:
        source = state.blocks[rng.choice([i for i in (0, 1) if drawer or state.blocks[i, 2] < 0.02])]
        other = "table" if ("in" if drawer else "front") in places else "in" if drawer else "front"
        target = spot(other if rng.random() < 0.5 else "table", drawer, list(state.blocks), rng)
        route = [(above(source), -1.0), (source, -1.0), (source, 1.0), (above(source), 1.0)]
        route += [(above(target), 1.0), (target, 1.0), (target, -1.0), (above(target), -1.0)]
    rows = []
    for action in script(bench, route, rng):
        rows.append((*bench.observe(), action))
        bench.step(action)
    return tuple(np.stack(column) for column in zip(*rows, strict=True))


TASKS = {
    "1 move": (0.0, ("table", "table"), 0.0, ("table", None)),
    "1 shut": (TRAVEL, ("table", "table"), 0.0, (None, None)),
    "2 move both": (0.0, ("table", "table"), 0.0, ("table", "table")),
    "2 unblock, open": (0.0, ("front", "table"), TRAVEL, ("table", None)),
    "3 put away": (0.0, ("table", "table"), 0.0, ("in", None)),
    "3 take out": (0.0, ("in", "table"), 0.0, ("table", None)),
    "4 unblock, put away": (0.0, ("table", "front"), 0.0, ("in", "table")),
    "4 unblock, take out": (0.0, ("in", "front"), 0.0, ("table", "table")),
}
"""The drawer and the blocks at the start, then at the goal; None stays where it is."""


def attempt(look: str, proprio: bool, model: str | None, planner: str, job: tuple[str, int]) -> bool:
    """With no model, the actions are random."""
    bench, rng = Bench(look), np.random.default_rng(job[1])
    spec = gengoal.ActionSpec(4, low=(-1.0,) * 4, high=(1.0,) * 4)
    agent = gengoal.Agent.from_pretrained(model) if model else RandomActions(spec, np.random.default_rng(job[1]))
    drawer, places, goal_drawer, goal_places = TASKS[job[0]]
    order = rng.permutation(2)
    start = arrange(drawer, [places[i] for i in order], [], rng)
    goal = State(goal_drawer, start.blocks.copy())
    for block, role in enumerate(order):
        if place := goal_places[role]:
            goal.blocks[block] = spot(place, goal_drawer, list(goal.blocks), rng)
    bench.reset(goal, np.array([rng.uniform(-0.25, 0.25), 0.24, 0.12]))  # Outside the workspace.
    if model:
        agent.reset(bench.observe()[0], planner=planner)
    bench.reset(start, rng.uniform((-0.1, -0.12, 0.1), (0.18, 0.12, 0.16)))
    for _ in range(MAX_STEPS):
        image, pose = bench.observe()
        bench.step(agent.select_action(image, pose if proprio else None))
        if agent.status != "running":
            break
    return bench.achieved(goal)


def trials(count: int, seed: int) -> list[tuple[str, int]]:
    return [(task, seed + index * count + i) for index, task in enumerate(TASKS) for i in range(count)]


def collect(path: str | Path, look: str, seeds: range, proprio: bool = True) -> None:
    episodes = map_jobs(partial(demonstrate, look), seeds, None, False)
    images, poses, actions = (np.concatenate(column) for column in zip(*episodes, strict=True))
    terminals = np.concatenate([np.arange(len(e[0]))[::-1] == 0 for e in episodes])
    with open(path, "xb") as file:
        np.savez(
            file, observations=images, actions=actions, terminals=terminals, **{"proprio": poses} if proprio else {}
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=("collect", "score"))
    parser.add_argument("path", help="the .npz to write, or the model to score")
    parser.add_argument("--look", choices=[*LOOKS, *(f"{look}-moved" for look in LOOKS)], default="plain")
    parser.add_argument("--episodes", type=int, help="4,000 to collect, or 50 a task to score")
    parser.add_argument("--seed", type=int, help="of the first episode: 0 to collect, or 1,000,000 to score")
    parser.add_argument("--no-proprio", dest="proprio", action="store_false")
    args = parser.parse_args()
    if args.job == "collect":
        first = args.seed or 0
        collect(args.path, args.look, range(first, first + (args.episodes or 4000)), args.proprio)
        return
    from gengoal.evaluation import wilson_interval

    count = args.episodes or 50
    play = partial(attempt, args.look, args.proprio, args.path, "mppi")
    wins = np.reshape(map_jobs(play, trials(count, args.seed or 1_000_000), None, False), (-1, count))
    for name, row in [*zip(TASKS, wins, strict=True), ("mean", wins.ravel())]:
        low, high = wilson_interval(row.sum(), row.size)
        print(f"{name:22}{row.mean():6.1%}  ({low:.0%} to {high:.0%}, {row.size} episodes)")


if __name__ == "__main__":
    main()
