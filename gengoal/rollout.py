"""The one loop that connects an actor to a robot."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from gengoal.actions import ActionSpec
from gengoal.data.episode import Episode
from gengoal.images import SCENE_CAMERA
from gengoal.protocols import Actor, Episodic, Observation, Paced, Robot

if TYPE_CHECKING:
    from gengoal.action_filter import ActionFilter


def rollout(
    robot: Robot, actor: Actor, max_steps: int, action_filter: "ActionFilter | None" = None
) -> Iterator[tuple[Observation, np.ndarray]]:
    """Yield each observation with the action taken on it, until either side stops or the steps run out."""
    episodic = robot if isinstance(robot, Episodic) else None
    try:
        for _ in range(max_steps):
            observed_at = action_filter.clock.get_time() if action_filter else 0.0
            observation = robot.observe()
            action = actor.select_action(observation.image, observation.proprio)
            if action_filter:
                action = action_filter.filter_action(observation, action, observed_at)
            robot.step(action)
            yield observation, action
            if actor.status != "running" or (episodic and episodic.over):
                return
    finally:
        if isinstance(robot, Paced):
            robot.hold()


def recorded(steps: Sequence[tuple[Observation, np.ndarray]], spec: ActionSpec, camera: str = SCENE_CAMERA) -> Episode:
    observations, actions = zip(*steps, strict=True)
    return Episode(
        {camera: np.stack([seen.image for seen in observations])},
        timestamps=np.arange(len(steps)) / spec.rate_hz if spec.rate_hz else None,
        proprio=None if observations[0].proprio is None else np.stack([seen.proprio for seen in observations]),
        actions=np.stack(actions),
    )
