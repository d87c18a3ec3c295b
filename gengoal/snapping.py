"""`snap`: a goal picture from the robot's own camera."""

import logging
import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from gengoal.errors import InputError, MissingLibraryError, RobotFault, require_seed
from gengoal.pictures import PICTURE_SUFFIXES, require_output, save_picture
from gengoal.robots import BENCH, is_file, robot_file, testbed
from gengoal.robots.real.cameras import LiveCamera
from gengoal.robots.real.connecting import connect
from gengoal.robots.real.file import RobotFile
from gengoal.robots.real.robot import RealRobot

logger = logging.getLogger("gengoal")


@dataclass(frozen=True)
class Snap:
    picture: Image.Image
    familiar: bool | None
    """Whether the model knows the scene. None if no model is named."""


def _picture(file: RobotFile) -> np.ndarray:
    if not file.camera_source:
        with RealRobot(file) as robot:
            return robot.observe().image
    with closing(LiveCamera(file)) as camera:
        image = camera.newest()[0]
    if file.kind.driver == "bridge":
        try:
            with connect(file, passive=False):  # It initialises a fresh server, as `doctor` needs.
                pass
        except (InputError, MissingLibraryError, RobotFault) as error:
            logger.warning("The robot server was not initialised, since %s.", error)
    return image


def snap(
    robot: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    model: str | os.PathLike[str] | None = None,
    scene: str = BENCH,
    seed: int = 0,
) -> Snap:
    """The picture that a run would hand the model, cropped to the model's camera if one is named."""
    require_seed(seed)
    if out is not None:
        require_output(Path(out), PICTURE_SUFFIXES)
        if Path(out).exists():
            raise InputError(f"{out} exists, and its scene may be hard to set up again; delete it or name another")
    robot, agent = os.fspath(robot), None
    file = robot_file(robot, scene) if is_file(robot) else None
    if model := model or (file.own_model if file else None):
        from gengoal.agent import Agent

        agent = Agent.from_pretrained(model)
    if file:
        image = _picture(file)
    else:
        bed = testbed(robot, scene)
        bed.begin(bed.default_task, seed)
        image = bed.observe().image
    picture, familiar = Image.fromarray(image), None
    if agent:
        import torch

        with torch.inference_mode():
            chosen, _, familiar = agent.recognise([picture])
        camera = chosen.config.camera
        scale = min(picture.width / camera.width, picture.height / camera.height)
        picture = Image.fromarray(camera.fit(picture, (round(camera.width * scale), round(camera.height * scale))))
    if out is not None:
        save_picture(picture, Path(out))
    return Snap(picture, familiar)
