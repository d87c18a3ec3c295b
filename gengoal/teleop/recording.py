"""`collect` with a person at the controls."""

import os
from contextlib import ExitStack, closing
from pathlib import Path

from gengoal.data.episode import Dataset
from gengoal.data.store import EpisodeStore
from gengoal.errors import InputError, choose, require_extra
from gengoal.files import exclusive
from gengoal.robots import is_file, make_robot, robot_file
from gengoal.robots.real.file import RobotFile
from gengoal.robots.real.robot import RealRobot

_SDL = {
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
    "SDL_FRAMEBUFFER_ACCELERATION": "0",  # Or the window would take the OpenGL context from the simulator's camera.
    "SDL_NO_SIGNAL_HANDLERS": "1",
}


def teleoperate(robot: str, control: str, episodes: int, folder: Path, scene: str, seed: int) -> Dataset:
    """Faulty episodes stay in the folder, marked, and do not count."""
    for name, value in _SDL.items():
        os.environ.setdefault(name, value)
    require_extra("teleop", "teleoperation", "pygame")
    from gengoal.teleop.controls import CONTROLS
    from gengoal.teleop.session import Session
    from gengoal.teleop.window import Window

    choose("control", control, CONTROLS)
    setup = robot_file(robot, scene) if is_file(robot) else make_robot(robot, scene)
    if setup.action_spec.has_rotation:
        raise InputError(f"the scene {scene!r} needs wrist rotation, which teleoperation has no control for")
    place = {"robot": setup.arm} if isinstance(setup, RobotFile) else {"robot": robot, "scene": scene}
    with ExitStack() as stack:
        window = stack.enter_context(closing(Window(control, bool(setup.action_spec.stiffness))))
        stack.enter_context(exclusive(folder))
        store = EpisodeStore.create(folder, setup.action_spec, {"kind": "teleoperated"} | place)
        if (kept := sum(not store.open(name).fault for name in store.names())) >= episodes:
            raise InputError(f"{folder} already holds {kept} episodes; ask for more or choose a new folder")
        arm = stack.enter_context(RealRobot(setup)) if isinstance(setup, RobotFile) else setup
        if isinstance(arm, RealRobot):
            arm.start(keep_object=True)  # The operator decides when to let go.
        Session(arm, window, store, seed).record(kept, episodes)
    return store.dataset()
