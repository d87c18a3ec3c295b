"""Ways of seeing a scene that no demonstration has, for testing how robust a model is."""

import io

import mujoco
import numpy as np
from PIL import Image

CONDITIONS = ("lighting", "shadows", "jpeg", "camera")
JPEG_QUALITY = 50
_NUDGE, _TURN = 0.01, np.radians(1)


def _direction(rng: np.random.Generator) -> np.ndarray:
    vector = rng.normal(size=3)
    return vector / np.linalg.norm(vector)


def relight(model: mujoco.MjModel, brightness: float, rng: np.random.Generator) -> None:
    """The lamp is dimmer or brighter than ever, warmer or colder, and lower and farther to one side."""
    level, warmth = rng.choice([0.22, 0.75]), rng.choice([-0.15, 0.15])
    model.light_diffuse[0] = brightness * level * np.array([1 + warmth, 1, 1 - warmth])
    towards = np.array([rng.uniform(-0.6, -0.1), rng.choice([-1, 1]) * rng.uniform(0.5, 0.8), -1])
    model.light_dir[0] = towards / np.linalg.norm(towards)


def nudge_camera(model: mujoco.MjModel, rng: np.random.Generator) -> None:
    """By exactly 1 cm and 1 degree, in any direction, on top of the usual variation."""
    turn = np.empty(4)
    model.cam_pos[0] += _NUDGE * _direction(rng)
    mujoco.mju_axisAngle2Quat(turn, _direction(rng), _TURN)
    mujoco.mju_mulQuat(model.cam_quat[0], turn, model.cam_quat[0].copy())


def compressed(pixels: np.ndarray) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=JPEG_QUALITY)
    return np.array(Image.open(file))
