"""Play data from OGBench's own oracles, with the settings of its published datasets, drawn by a quicker renderer."""

import copy
import os
from functools import cache

os.environ.setdefault("MUJOCO_GL", "egl")
os.environ.setdefault("LP_NUM_THREADS", "0")

import gymnasium
import mujoco
import numpy as np
import ogbench.manipspace  # noqa: F401  Registers the environments.
from ogbench.manipspace.oracles.markov.cube_markov import CubeMarkovOracle
from ogbench.manipspace.oracles.plan.button_plan import ButtonPlanOracle
from ogbench.manipspace.oracles.plan.cube_plan import CubePlanOracle
from ogbench.manipspace.oracles.plan.drawer_plan import DrawerPlanOracle
from ogbench.manipspace.oracles.plan.window_plan import WindowPlanOracle

from gengoal.data.episode import Episode
from gengoal.images import SCENE_CAMERA

STEPS = 1001
STACKING = {"cube-single": (0, 0), "cube-double": (0, 0.25), "cube-triple": (0.05, 0.35), "scene": (0.5, 0.5)}
"""The range of an episode's chance that a cube is put on another."""
_RANDOM_ACTION_SHARE, _NOISE_SCALES = 0.1, np.array([1, 1, 1, 3, 10])
_ORACLES = {"cube": CubePlanOracle, "button": ButtonPlanOracle, "drawer": DrawerPlanOracle, "window": WindowPlanOracle}


def _thin(model: mujoco.MjModel, mesh: int, cell: float, rng: np.random.Generator) -> None:
    """Merge the vertices in each cell of a grid, and drop the triangles that collapse."""
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    faces = model.mesh_faceadr[mesh] + np.arange(model.mesh_facenum[mesh])
    cell = min(cell, np.ptp(vertices, axis=0).max() / 6)
    _, group = np.unique(np.floor(vertices / cell + rng.random(3)) @ [1, 1e3, 1e6], return_inverse=True)
    means = np.stack([np.bincount(group, axis) / np.bincount(group) for axis in vertices.T], axis=1)
    corners = group[model.mesh_face[faces]]
    kept = faces[(corners != np.roll(corners, 1, axis=1)).all(1)]
    vertices[:], model.mesh_facenum[mesh] = means[group], len(kept)
    for table in (model.mesh_face, model.mesh_facenormal):
        table[faces[: len(kept)]] = table[kept]


class QuickRenderer:
    """The environment's camera with a coarser arm, floor and shadows, each coarse in its own way every time."""

    def __init__(self, env: gymnasium.Env, rng: np.random.Generator) -> None:
        self.env, self.model = env, copy.copy(env.model)
        cell, quality = rng.uniform(0.014, 0.028), self.model.vis.quality
        for mesh in range(self.model.nmesh):
            if self.model.mesh(mesh).name.startswith("ur5e/") and self.model.mesh_facenum[mesh] > 400:
                _thin(self.model, mesh, cell, rng)
        quality.shadowsize, quality.numslices, quality.numstacks, quality.numquads = rng.integers(256, 560), 12, 4, 1
        self.model.geom("floor").size[2] = 0.1
        self.renderer = mujoco.Renderer(self.model, 64, 64)

    def __call__(self) -> np.ndarray:
        self.model.geom_rgba[:], self.model.mat_rgba[:] = self.env.model.geom_rgba, self.env.model.mat_rgba
        self.renderer.update_scene(self.env.data, "front_pixels", self.env._scene_option)
        return self.renderer.render()


@cache
def _environment(name: str) -> gymnasium.Env:
    env = gymnasium.make(f"visual-{name}-v0", mode="data_collection", terminate_at_goal=False).unwrapped
    env.compute_observation = lambda: None
    return env


def _in_view(cube: np.ndarray) -> bool:
    """OGBench's rule for the scene: the cube shows, or is in the drawer."""
    return cube[1] < 0.29 and (cube[1] > -0.3 or 0.06 <= cube[2] <= 0.08)


def _perturb_action(action: np.ndarray, noise_level: float, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < _RANDOM_ACTION_SHARE:
        return rng.uniform(-1, 1, len(action))
    return (action + rng.normal(0, noise_level * _NOISE_SCALES)).clip(-1, 1)


def record_episode(name: str, seed: int, index: int, is_noisy: bool = False) -> Episode:
    """With `is_noisy`, an episode of the `noisy` data of a cube environment."""
    env, rng = _environment(name), np.random.default_rng([list(STACKING).index(name), seed, index])
    np.random.seed(rng.integers(2**32))  # The oracles draw from the global generator.
    while True:
        info, stacking, oracle = env.reset(seed=int(rng.integers(2**32)))[1], rng.uniform(*STACKING[name]), None
        draw, frames, actions = QuickRenderer(env, rng), [], []
        noise_level = rng.uniform(0, 0.1) if is_noisy else 0
        while len(frames) < STEPS and (name != "scene" or _in_view(info["privileged/block_0_pos"])):
            if oracle is None or oracle.done:
                info = env.set_new_target(p_stack=stacking)[1] if oracle else info
                oracle = _ORACLES[info["privileged/target_task"]](env=env, noise=0.1, noise_smoothing=0.5)
                oracle = CubeMarkovOracle(env=env, min_norm=0.4) if is_noisy else oracle
                oracle.reset(None, info)
            frames.append(draw())
            action = oracle.select_action(None, info)
            actions.append(_perturb_action(action, noise_level, rng) if is_noisy else action)
            info = env.step(actions[-1])[-1]
        draw.renderer.close()
        if len(frames) == STEPS:
            return Episode({SCENE_CAMERA: np.stack(frames)}, actions=np.array(actions, np.float32))
