"""Recordings as a keypoint model's encoder sees them, cut into stages."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gengoal.encoders.general import GeneralEncoder
from gengoal.encoders.tracking import track
from gengoal.experience import Experience
from gengoal.model import Model
from gengoal.states import make_state
from gengoal.training import calibration
from gengoal.training.grips import find_gaps
from gengoal.training.loop import percent_bar
from gengoal.training.play import grip_stages
from gengoal.training.recordings import Recordings
from gengoal.training.stages import Stages, find_stages
from gengoal.training.wrists import wrist_codes

_BLOCK = 50_000
"""Frames that are tracked at once. The arm's cover of all of them would not fit in memory."""


@dataclass(frozen=True)
class Watched:
    data: Recordings
    states: Tensor
    arm: Tensor
    """The encoder's code for it."""
    stages: Stages

    @property
    def episodes(self) -> Tensor:
        """Of each stage."""
        return torch.from_numpy(self.data.episode_of[self.stages.begin.numpy()]).long()

    @property
    def acted(self) -> Tensor:
        """Whether each stage has actions."""
        return self.episodes < len(self.data.acted)

    def poses(self, model: Model) -> tuple[Tensor, Tensor]:
        """The arm's standardised pose in each frame: as the policy is told it, and as odometry has it."""
        estimated = calibration.steady_arm(model, self.data, self.arm)
        return estimated if self.data.proprio is None else model.standardise_arm(self.data.proprio), estimated

    def experience(self, model: Model) -> Experience:
        stages, (arm, estimated) = self.stages, self.poses(model)
        frames = {
            "arm": arm,
            "estimated_arm": estimated,
            "actions": self.data.actions,
            "wrist": wrist_codes(model, self.data),
        }
        return Experience.cut(
            stages.before, stages.after, stages.begin, stages.finished, stages.end, states=self.states, **frames
        )


@torch.no_grad()
def tracked(model: Model, data: Recordings, progress: bool = False) -> tuple[Tensor, Tensor]:
    """The state and the arm's code in each frame."""
    count, config = len(data.actions), model.config
    states, arm = torch.empty(count, config.objects, 3), torch.empty(count, config.arm_size)
    blocks = data.starts // _BLOCK
    with percent_bar("watching", progress) as bar:
        for block in np.unique(blocks):
            lengths, first = data.lengths[blocks == block], data.starts[blocks == block][0]
            cover = torch.empty(lengths.sum(), *model.familiarity.steady.shape)
            for rows in np.array_split(np.arange(len(cover)), len(cover) // 128 + 1):
                seen = model.see(model.pixels(data.frames(first + rows)))
                states[first + rows], arm[first + rows], cover[rows] = seen.state[..., :3], seen.arm, seen.arm_cover
                bar.update(int(100 * (first + rows[-1] + 1) / count) - bar.n)
            span = slice(first, first + len(cover))
            states[span] = track(states[span], cover, lengths)
    return states, arm


@torch.no_grad()
def watch(model: Model, data: Recordings, progress: bool = False) -> Watched | None:
    """None if no object is seen to move from one rest to another."""
    (states, arm), count, config = tracked(model, data, progress), len(data.actions), model.config
    engaged = model.actions.engaged(data.actions) & (torch.arange(count) < len(data.acted.actions))
    if config.play and len(data.acted) == len(data):
        stages = grip_stages(states, arm[:, : config.proprio_size or config.action_spec.size], find_gaps(data, engaged))
    else:
        stages = find_stages(states, engaged, data.starts, data.lengths)
    if not stages:
        return None
    if isinstance(model.encoder, GeneralEncoder):
        traits = model.encoder.traits
        before, after = (make_state(each[..., :2], each[..., 2], traits) for each in (stages.before, stages.after))
        stages = replace(stages, before=before, after=after)
    return Watched(data, states, arm, stages)
