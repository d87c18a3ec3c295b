"""`doctor`: whether an arm, its camera and a model are fit to run together. It only reads."""

import os
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from statistics import median

import numpy as np

from gengoal.agent import Agent
from gengoal.data.info import BLACK
from gengoal.errors import InputError, MissingLibraryError, RobotFault
from gengoal.matching import agent_for
from gengoal.robots import is_file, robot_file
from gengoal.robots.real.cameras import LiveCamera, served_picture
from gengoal.robots.real.connecting import connect
from gengoal.robots.real.driver import Reading
from gengoal.robots.real.file import SAMPLES, RobotFile
from gengoal.robots.real.robot import start_limits
from gengoal.robots.safety import place
from gengoal.threads import one_thread

_TRIES, _WATCH_SECONDS = 5, 1.0


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool | None
    """None if an earlier failure kept it from being checked."""
    detail: str


class _Unchecked(Exception):
    pass


class _Examination:
    """Each step returns what it found, or raises what is wrong. Later ones use what earlier ones kept."""

    def __init__(self, file: RobotFile, model: Agent | str | os.PathLike[str] | None) -> None:
        self._file, self._model, self._seconds = file, model, dict[str, float]()
        self._reading: Reading | None = None
        self._picture: np.ndarray | None = None

    def _timed(self, name: str, work: Callable[[], object]) -> None:
        times = []
        for _ in range(_TRIES):
            began = time.perf_counter()
            work()
            times.append(time.perf_counter() - began)
        self._seconds[name] = median(times)

    def link(self) -> str:
        with connect(self._file, passive=True) as driver:
            self._timed("arm", driver.read)
            self._reading = driver.read()
        return f"the {self._file.arm} at {self._file.address} answers in {1000 * self._seconds['arm']:.1f} ms"

    def camera(self) -> str:
        if self._file.camera_source:
            with closing(LiveCamera(self._file)) as camera:
                before = camera.frames
                time.sleep(_WATCH_SECONDS)
                rate, (picture, age) = (camera.frames - before) / _WATCH_SECONDS, camera.newest()
                self._timed("camera", camera.newest)
            found = f"{camera.name} gives {rate:.0f} frames a second, the newest {1000 * age:.0f} ms old"
            if rate < 1 / self._file.period - 1:
                raise RobotFault(f"{found}, which is fewer than actions.rate_hz")
        elif self._reading:
            picture, found = served_picture(self._reading), "the robot server gives the picture"
        else:
            raise _Unchecked("not checked, since the picture comes over the link")
        if picture.max() <= BLACK:
            raise RobotFault(f"{found}, but it is black; is the lens covered?")
        self._picture = picture
        return f"{found}; the model gets {picture.shape[1]} x {picture.shape[0]} pixels"

    def limits(self) -> str:
        file, limits = self._file, self._file.limits
        if not self._reading:
            raise _Unchecked("not checked against the hand's position, which comes over the link")
        start_limits(limits, self._reading)
        return (
            f"the hand is at {place(self._reading.hand)} and will park at {place(file.park)};"
            f" {len(file.in_reach()) / SAMPLES**3:.0%} of the workspace is in reach; at most {limits.max_speed:g} m/s"
            f" and {limits.max_force:g} N, a lead of {1000 * limits.max_force / limits.max_stiffness:.0f} mm"
        )

    def model(self) -> str:
        agent = agent_for(str(self._file.path), self._model)
        if self._picture is None:
            raise _Unchecked("its actions are the arm's; the scene is not checked, for want of a picture")
        agent.reset(self._picture)
        agent.select_action(self._picture)
        if agent.status == "unfamiliar_scene":
            raise RobotFault("its actions are the arm's, but it does not know this scene; name one trained on it")
        self._timed("seeing", lambda: agent.select_action(self._picture))  # type: ignore[arg-type]
        return "its actions are the arm's, and it knows this scene"

    def rate(self) -> str:
        if "arm" not in self._seconds:
            raise _Unchecked("not checked, for want of the link")
        parts = ", ".join(f"{name} {1000 * seconds:.0f} ms" for name, seconds in self._seconds.items())
        found = f"{parts}, of a period of {1000 * self._file.period:.0f} ms"
        if sum(self._seconds.values()) > 0.7 * self._file.period:
            raise RobotFault(f"{found}, which leaves too little to move in; lower actions.rate_hz")
        return found


def doctor(robot: str | os.PathLike[str], model: Agent | str | os.PathLike[str] | None = None) -> list[Check]:
    """A robot file that cannot be read is raised as bad input. Whatever else is wrong is a check that is not `ok`."""
    if not is_file(robot := os.fspath(robot)):
        raise InputError(f"doctor checks a real arm; give its .toml file, not {robot!r}")
    examination, checks = _Examination(robot_file(robot), model), []
    with one_thread():
        for step in (examination.link, examination.camera, examination.limits, examination.model, examination.rate):
            try:
                checks.append(Check(step.__name__, True, step()))
            except _Unchecked as reason:
                checks.append(Check(step.__name__, None, str(reason)))
            except (InputError, MissingLibraryError, RobotFault) as error:
                checks.append(Check(step.__name__, False, str(error)))
    return checks
