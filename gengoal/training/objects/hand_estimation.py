"""Train the hand estimator without labels: between two frames the hand has moved by the sum of the actions."""

from collections.abc import Iterator

import numpy as np
import torch
from einops import einsum, rearrange
from torch import Tensor, nn

from gengoal.encoders.background import to_float_images
from gengoal.encoders.hand_estimator import LAG_COUNT, HandEstimator, HandTracker
from gengoal.networks import Losses
from gengoal.policies.action_scale import ActionScale
from gengoal.training.objects.augmentation import jitter_appearance
from gengoal.training.objects.demonstrations import Commands, Trajectories, read_commands
from gengoal.training.recordings import Recordings

_CLIP_COUNT, _FRAMES_PER_CLIP, _WINDOW, _INFERENCE_BATCH_SIZE = 10, 4, 24, 128


class OdometryObjective(nn.Module):
    def __init__(self, estimator: HandEstimator) -> None:
        super().__init__()
        self.estimator = estimator

    def compute_loss(self, images: Tensor, action_sums: Tensor) -> Losses:
        """`action_sums` are (clips, frames, lags, 3). The loss is robust, since a blocked hand ignores its actions."""
        positions = rearrange(self.estimator(images), "(c f) xyz -> c f xyz", f=_FRAMES_PER_CLIP)
        origins = positions - einsum(action_sums, self.estimator.compute_lag_weights(), "c f l xyz, l -> c f xyz")
        return {"odometry": ((origins[:, None] - origins[:, :, None]).square() + 1e-4).sqrt().mean()}


def generate_odometry_batches(
    estimator: HandEstimator, data: Recordings, commands: Commands, rng: np.random.Generator
) -> Iterator[dict[str, Tensor]]:
    """Set the scale of `estimator` to the usual motion within a clip, and return its batches."""
    sums = np.cumsum(commands.displacements[:, :3], axis=0) - commands.displacements[:, :3]
    estimator.action_scale.fill_(float(np.std(sums[_WINDOW // 2 :] - sums[: -_WINDOW // 2])))
    sums /= float(estimator.action_scale)

    def sample_batch() -> dict[str, Tensor]:
        centers = rng.integers(len(sums), size=(_CLIP_COUNT, 1))
        starts, lengths = data.starts[data.episode_of[centers]], data.lengths[data.episode_of[centers]]
        offsets = rng.integers(-_WINDOW // 2, _WINDOW // 2, (_CLIP_COUNT, _FRAMES_PER_CLIP))
        rows = (centers + offsets).clip(starts, starts + lengths - 1)
        lagged_rows = np.maximum(rows[..., None] - np.arange(LAG_COUNT), starts[..., None])
        return {
            "images": jitter_appearance(to_float_images(data.frames(rows.ravel())), rng),
            "action_sums": torch.from_numpy(sums[lagged_rows] - sums[centers][..., None, :]).float(),
        }

    return iter(sample_batch, None)


@torch.inference_mode()
def _estimate_proprio(estimator: HandEstimator, data: Recordings, commands: Commands) -> np.ndarray:
    """What a `HandTracker` gives in each row of `data`."""
    batches = np.array_split(np.arange(len(commands.steps)), len(commands.steps) // _INFERENCE_BATCH_SIZE + 1)
    estimates = torch.cat([estimator(to_float_images(data.frames(rows))) for rows in batches]).numpy()
    proprio = np.empty((len(estimates), 4))
    for row, step in enumerate(commands.steps):
        if not step:
            tracker = HandTracker(estimator, float(commands.is_closed[row]))
        proprio[row] = tracker.update_proprio(estimates[row])
        tracker.record_action(commands.displacements[row, :3], commands.is_closed[row])
    return proprio


def load_trajectories(data: Recordings, actions: ActionScale, estimator: HandEstimator | None = None) -> Trajectories:
    """With the recorded proprioception, or else that of `estimator`."""
    commands, recorded = read_commands(data, actions), data.acted.proprio
    if recorded is not None:
        return Trajectories(**vars(commands), proprio=recorded.double().numpy())
    assert estimator
    return Trajectories(**vars(commands), proprio=_estimate_proprio(estimator, data, commands))
