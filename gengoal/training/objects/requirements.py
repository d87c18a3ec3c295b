"""Whether a dataset has what the objects encoder learns from: one scene, and a hand that grasps and moves things."""

from dataclasses import dataclass

import numpy as np

from gengoal.encoders.background import to_float_images
from gengoal.encoders.naming import OBJECTS
from gengoal.learned import Learned
from gengoal.policies.action_scale import ActionScale
from gengoal.training.body import calibrate_body, config_for
from gengoal.training.objects.demonstrations import Trajectories
from gengoal.training.objects.hand_estimation import load_trajectories
from gengoal.training.objects.hand_fit import UnsuitableDataError
from gengoal.training.objects.keyframes import fit_background
from gengoal.training.run import Run

MIN_SEGMENTS = 4
_MAX_SCENE_RESIDUAL, _SCENE_SAMPLE_COUNT = 0.12, 100


@dataclass(frozen=True)
class HandData:
    actions: ActionScale
    has_rotation: bool
    """Whether proprioception shows that the actions turn the hand."""


def require_segments(count: int, run: Run) -> None:
    if count < MIN_SEGMENTS:
        cause = f"found {count} moves from a grasp to a release in {len(run.data)} episodes"
        raise UnsuitableDataError(f"{cause}, and the objects encoder needs {MIN_SEGMENTS}")


def calibrate_actions(model: Learned, run: Run) -> None:
    """Where the spec is opaque the action at rest is estimated. For displacements near zero, it is exactly zero."""
    calibrate_body(model, run.data, run.targets)
    actions = model.actions
    actions.rest = actions.rest.masked_fill(~actions.is_switch & (actions.rest.abs() < actions.scale), 0)


def _has_rotation(run: Run, trajectories: Trajectories) -> bool:
    hand = trajectories.fit_hand()
    require_segments(len(trajectories.find_segments(hand)), run)
    return hand.has_rotation


def inspect_hand(run: Run) -> HandData:
    """Raises `UnsuitableDataError` with the cause. It reads only the cache."""
    data = run.data
    if data.wrist_cameras:
        raise UnsuitableDataError("the objects encoder takes no wrist camera")
    if not data.acted or data.action_spec.size < 4:
        raise UnsuitableDataError(f"the objects encoder needs at least 4 action values, got {data.action_spec.size}")
    body = Learned(config_for(data, run.targets, 0, encoder=OBJECTS))
    calibrate_actions(body, run)
    if not body.actions.is_switch[-1]:
        raise UnsuitableDataError("the last value of the actions does not open and close a gripper")
    has_rotation = data.proprio is not None and _has_rotation(run, load_trajectories(data, body.actions))
    frames = data.frames(np.linspace(0, len(data.actions) - 1, _SCENE_SAMPLE_COUNT).astype(int))
    residual = float(fit_background(frames).register_images(to_float_images(frames)).residuals.quantile(0.75))
    if residual > _MAX_SCENE_RESIDUAL:
        cause = f"images differ from their median by {residual:.2f}, over {_MAX_SCENE_RESIDUAL}"
        raise UnsuitableDataError(f"the objects encoder needs one scene from a fixed camera, and {cause}")
    return HandData(body.actions, has_rotation)
