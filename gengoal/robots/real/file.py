"""A real arm's TOML file. All that is wrong with it is refused here, before anything connects."""

import os
import re
import tomllib
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np

from gengoal.actions import ActionSpec, displacements
from gengoal.errors import InputError, choose
from gengoal.files import read_text
from gengoal.robots.real.arms import REAL_ARMS, RealArm
from gengoal.robots.real.keys import KEYS, read_keys
from gengoal.robots.safety import Limits, Vector, place

MAX_BYTES = 2**16
_HOST = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,252})")
_STREAMS = ("rtsp://", "rtsps://", "http://", "https://")
_MIN_SPAN, _ELBOW_ROOM = 0.01, 0.01
SAMPLES = 11


@dataclass(frozen=True)
class RobotFile:
    """Each field is a key, with `_` for its dot."""

    path: Path
    arm: str
    address: str
    workspace_low: Vector
    workspace_high: Vector
    port: int = 5556
    end_effector: str = "follower"
    require_realtime: bool = True
    model: str = ""
    workspace_park: Vector | None = None
    workspace_rest: Vector | None = None
    camera_source: str = ""
    camera_topic: str = "/blue/image_raw"
    camera_size: tuple[int, int] | None = None
    camera_fps: float | None = None
    camera_max_age: float = 0.5
    camera_azimuth: float = 0.0
    actions_rate_hz: float | None = None
    actions_max_step: float | None = None
    actions_variable_stiffness: bool = False
    limits_max_speed: float = 0.25
    limits_max_force: float = 40.0
    limits_stiffness: float | None = None
    limits_min_stiffness: float = 100.0
    limits_watchdog: float = 1.0
    unattended_recoveries: int = 5
    unattended_work_minutes: float = 60.0
    unattended_rest_minutes: float = 5.0

    def __post_init__(self) -> None:
        if not _HOST.fullmatch(self.address) or self.address == "0.0.0.0":
            raise InputError(f"address must be the arm's IP address or host name alone, not {self.address!r:.60}")
        choose("end_effector", self.end_effector, dict.fromkeys(("follower", "base", "leader")))
        if not self.camera_source and self.kind.driver != "bridge":
            raise InputError("camera.source is missing; give a device such as /dev/video0, or a stream's URL")
        if self.camera_source and not self.camera_source.lower().startswith(("/dev/", *_STREAMS)):
            raise InputError(f"camera.source must be a device such as /dev/video0, or start with {', '.join(_STREAMS)}")
        if self.limits.min_stiffness > self.limits.max_stiffness:
            raise InputError(f"limits.min_stiffness is over limits.stiffness, which is {self.limits.max_stiffness:g}")
        self._check_workspace()

    def _check_workspace(self) -> None:
        low, high = np.array(self.workspace_low), np.array(self.workspace_high)
        for axis, least, most in zip("xyz", low, high, strict=True):
            if most - least < _MIN_SPAN:
                fault = f"its {axis} is {most:g} and that of workspace.low is {least:g}"
                raise InputError(f"workspace.high must be at least {_MIN_SPAN} m over workspace.low, but {fault}")
        for key, point in (("workspace.park", self.park), ("workspace.rest", self.workspace_rest or self.park)):
            if (point < low).any() or (point > high).any():
                raise InputError(f"{key} must lie between workspace.low and workspace.high, not at {place(point)}")
            if self.kind.reach.excess(point):
                raise InputError(f"{key} is at {place(point)}, which a {self.arm} cannot reach with its hand down")

    @property
    def kind(self) -> RealArm:
        return REAL_ARMS[self.arm]

    @cached_property
    def limits(self) -> Limits:
        kind, box = self.kind, (self.workspace_low, self.workspace_high)
        stiffness = self.limits_min_stiffness, self.limits_stiffness or kind.stiffness
        return Limits(*box, self.limits_max_speed, self.limits_max_force, *stiffness, kind.compliant, kind.reach)

    @property
    def period(self) -> float:
        return 1 / (self.actions_rate_hz or self.kind.simulated.rate_hz)

    @property
    def action_spec(self) -> ActionSpec:
        twin, stiffness = self.kind.simulated, (self.limits.min_stiffness, self.limits.max_stiffness)
        rate, step = self.actions_rate_hz or twin.rate_hz, self.actions_max_step or twin.max_step
        return displacements(rate, step, stiffness if self.actions_variable_stiffness else None)

    def in_reach(self, spare: float = 0.0) -> list[np.ndarray]:
        """Those of a grid of points, `SAMPLES` to a side, over the workspace that the hand can get to."""
        points = map(np.array, product(*np.linspace(self.workspace_low, self.workspace_high, SAMPLES).T))
        reach = replace(self.kind.reach, radius=self.kind.reach.radius - spare)
        return [point for point in points if not reach.excess(point)]

    @cached_property
    def park(self) -> np.ndarray:
        """By default high in the box, and a quarter of the way from its back to its front."""
        if self.workspace_park:
            return np.array(self.workspace_park)
        if not (points := self.in_reach(_ELBOW_ROOM)):
            raise InputError(f"nothing between workspace.low and workspace.high is within a {self.arm}'s reach")
        wish = self.workspace_low + np.subtract(self.workspace_high, self.workspace_low) * (0.25, 0.5, 1)
        return min(points, key=lambda point: float(np.linalg.norm((point - wish) * (1, 1, 3))))

    @property
    def own_model(self) -> str | Path | None:
        """A folder is looked for beside the file."""
        beside = self.path.parent / Path(self.model).expanduser()
        return (beside if beside.exists() else self.model) if self.model else None


def read_robot_file(path: str | os.PathLike[str]) -> RobotFile:
    text = read_text(Path(path), MAX_BYTES)
    try:
        values = read_keys(tomllib.loads(text))
        for key in ("arm", "address", "workspace.low", "workspace.high"):
            if not values.get(key):
                raise InputError(f"{key} is missing, and has no default")
        values["arm"] = arm = values["arm"].lower()
        driver = choose("arm", arm, REAL_ARMS).driver
        if foreign := [key for key in values if driver not in KEYS[key].drivers]:
            raise InputError(f"{foreign[0]} does not apply to a {arm}; remove it")
        return RobotFile(Path(path), **{key.replace(".", "_"): value for key, value in values.items()})
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from error
