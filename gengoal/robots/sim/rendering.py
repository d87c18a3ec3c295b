"""Off-screen pictures from a MuJoCo model, with no display and nothing to configure."""

import os
import sys
from ctypes.util import find_library
from functools import cache, partial
from typing import Any

import mujoco
import numpy as np

from gengoal.errors import MissingLibraryError

MAX_SIZE = 512
_MIDDLE = np.array([0.2, 0.0, 0.0])
_INSTALL = "sudo apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri libopengl0"


@cache
def _gl_context() -> Any:
    """One context serves the process. Linux gets EGL unless MUJOCO_GL asks for something else."""
    if sys.platform != "linux" or os.environ.get("MUJOCO_GL"):
        return mujoco.GLContext(MAX_SIZE, MAX_SIZE)
    if not find_library("EGL"):
        raise MissingLibraryError(f"the simulator draws with libEGL, which is missing; run: {_INSTALL}")
    os.environ.setdefault("LP_NUM_THREADS", "0")  # Mesa's threads only slow small pictures down.
    try:
        from mujoco.egl import GLContext

        return GLContext(MAX_SIZE, MAX_SIZE)
    except (ImportError, RuntimeError, AttributeError) as error:
        raise MissingLibraryError(f"libEGL found no driver to draw with; run: {_INSTALL}") from error


def _create_context(model: mujoco.MjModel, shadows: bool) -> Any:
    _gl_context().make_current()
    quality, model.stat.extent = model.vis.quality, 0.6
    quality.shadowsize, quality.offsamples = 512 * shadows, 0
    quality.numslices, quality.numstacks, quality.numquads = 14, 6, 1
    model.vis.global_.offwidth = model.vis.global_.offheight = MAX_SIZE
    return mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)


@cache
def _drawing_context(shadows: bool) -> Any:
    """It holds only primitives, so one serves every model, and a new scene need not pay for its own."""
    return _create_context(mujoco.MjModel.from_xml_string("<mujoco/>"), shadows)


class Renderer:
    """Draws the model's first camera. The model has no meshes or visible planes."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        # Textures live in a context, so a model that has any needs its own.
        self._get_context = cache(partial(_create_context, model)) if model.ntex else _drawing_context
        self._get_context(False)
        self._scene = mujoco.MjvScene(model, maxgeom=200)
        self._options = mujoco.MjvOption()
        self._camera = mujoco.MjvCamera()
        self._camera.type, self._camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0

    def render(self, data: mujoco.MjData, size: int, shadows: bool = False) -> np.ndarray:
        everything, context = mujoco.mjtCatBit.mjCAT_ALL, self._get_context(shadows)
        _gl_context().make_current()  # A Gymnasium environment may have drawn with its own.
        self._model.light_castshadow[0] = shadows
        mujoco.mjv_updateScene(self._model, data, self._options, None, self._camera, everything, self._scene)
        if shadows:  # They are cast from a place, even by a light that has only a direction.
            self._scene.lights[1].pos = _MIDDLE - self._model.light_dir[0]
        viewport, pixels = mujoco.MjrRect(0, 0, size, size), np.empty((size, size, 3), np.uint8)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
        mujoco.mjr_render(viewport, self._scene, context)
        mujoco.mjr_readPixels(pixels, None, viewport, context)
        return pixels[::-1].copy()
