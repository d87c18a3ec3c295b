"""The pretrained encoder's pass over the recordings, which leaves as many patch states on disk as there is time for."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from gengoal.encoders.keypoints import as_input
from gengoal.encoders.patches import CHANNELS, DRAWN, PatchEncoder, grid_size, picture_size
from gengoal.files import replacing
from gengoal.images import Camera
from gengoal.parallel import map_threads
from gengoal.training.disk import DiskTable
from gengoal.training.draws import picks
from gengoal.training.reading import DECODED_SIDE, cameras_of
from gengoal.training.recordings import Recordings
from gengoal.training.request import Request

_INDEX, _STATES, _PICTURES = "features.safetensors", "states.bin", "pictures.bin"
_CALIBRATION_EPISODES, _CALIBRATION_FRAMES = 32, 256
_STAGES_AN_EPISODE, _MAX_STAGE_SECONDS, _MAX_STAGE_STEPS = 4, 6, 100
_A_STAGE = (40, 6)
"""How many of a stage's frames are encoded at most, and how many if time is short."""
_MAX_STEPS, _MAX_PICTURES = 1500, 4000
_BATCH = 16


@dataclass(frozen=True)
class Features:
    """The encoded frames of some recordings, in the order of their rows."""

    data: Recordings
    rows: np.ndarray
    places: np.ndarray
    """In `table`."""
    table: DiskTable
    pictures: DiskTable
    pictured: np.ndarray
    """The place in `table` of each of `pictures`."""

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def episodes(self) -> np.ndarray:
        return self.data.episode_of[self.rows]

    @cached_property
    def first(self) -> np.ndarray:
        """For each, the first of its episode's."""
        return np.searchsorted(self.episodes, self.episodes)

    @cached_property
    def last(self) -> np.ndarray:
        return np.searchsorted(self.episodes, self.episodes, "right") - 1

    def at(self, rows: np.ndarray, of: np.ndarray) -> np.ndarray:
        """The first at or after each of `rows`, within the episodes of `of`."""
        return np.searchsorted(self.rows, rows).clip(self.first[of], self.last[of])

    def draws(self, rng: np.random.Generator, size: int, count: int | None = None) -> Iterator[np.ndarray]:
        """Endless batches from the first `count`, by the datasets' weights."""
        return (each.numpy() for each in picks(rng, self.data.weights[self.episodes[:count]], size))

    def states(self, which: np.ndarray) -> Tensor:
        return torch.from_numpy(self.table[self.places[which]]).float().permute(0, 3, 1, 2)


def read_frames(request: Request, data: Recordings, size: tuple[int, int], job: tuple[int, np.ndarray]) -> np.ndarray:
    """Those steps of that episode, from the dataset itself."""
    clip, wanted = data.clips[job[0]], set((data.stride * job[1]).tolist())
    take = request.sources[clip.source].dataset.open(clip.name)
    frames = enumerate(take.frames(cameras_of(take, request.wrist_cameras)[0], DECODED_SIDE))
    return np.concatenate([data.camera.fit_frames(frame[None], size) for step, frame in frames if step in wanted])


def _features(encoder: PatchEncoder, frames: np.ndarray) -> Iterator[Tensor]:
    return (encoder.grid(as_input(batch.to(encoder.mean.device))) for batch in torch.from_numpy(frames).split(_BATCH))


def _spread(length: int, count: int) -> np.ndarray:
    return np.unique(np.linspace(0, length - 1, max(min(count, _MAX_STEPS), 2)).round().astype(int))


def _calibrate(request: Request, encoder: PatchEncoder, data: Recordings, order: np.ndarray, fresh: bool) -> float:
    """Fit the projection if it is `fresh`, and return the seconds that a frame takes."""
    some = order[:_CALIBRATION_EPISODES]
    jobs = [(index, _spread(data.lengths[index], _CALIBRATION_FRAMES // len(some))) for index in some]
    films = list(map_threads(partial(read_frames, request, data, picture_size(data.camera)), jobs, "reading", False))
    next(_features(encoder, films[0][:1]))
    began, features = time.monotonic(), [torch.cat(list(_features(encoder, film))).cpu() for film in films]
    pace = (time.monotonic() - began) / sum(map(len, films))
    if fresh:
        device = encoder.mean.device
        encoder.calibrate(torch.cat(features), torch.cat([each - each.mean(0) for each in features]))
        encoder.to(device)
    return pace


def stage_steps(data: Recordings) -> float:
    """From one subgoal to the next: a share of the usual episode, unless that is long."""
    longest = _MAX_STAGE_SECONDS * data.rate_hz if data.rate_hz else _MAX_STAGE_STEPS
    return max(min(float(np.median(data.lengths)) / _STAGES_AN_EPISODE, longest), 2)


def _films(
    request: Request, data: Recordings, episodes: np.ndarray, stride: float, deadline: float
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each episode's number, the steps to encode and their frames, until the time is up."""
    jobs = [(each, _spread(data.lengths[each], round(data.lengths[each] / stride))) for each in episodes]
    films = map_threads(
        partial(read_frames, request, data, picture_size(data.camera)), jobs, "features", request.progress
    )
    for count, (job, film) in enumerate(zip(jobs, films, strict=True)):
        if count >= _CALIBRATION_EPISODES and time.monotonic() > deadline:
            return
        yield *job, film


def encode(
    request: Request, encoder: PatchEncoder, parts: Sequence[Recordings], folder: Path, seconds: float, fresh: bool
) -> None:
    """`parts` are the training and the held-out episodes. Of too many to encode in time, a random share is."""
    if (folder / _INDEX).exists():
        return
    (data, held), deadline = parts, time.monotonic() + seconds
    order = np.argsort(np.random.default_rng(request.seed).exponential(size=len(data)) / data.weights.numpy())
    affordable = max(seconds, 1) / _calibrate(request, encoder, data, order, fresh)
    finest, coarsest = (stage_steps(data) / count for count in _A_STAGE)
    stride = max(min(1.3 * len(data.actions) / affordable, coarsest), finest, 1)
    every = int(min(affordable, len(data.actions) / stride) // _MAX_PICTURES + 1)
    shrink = partial(Camera(*picture_size(data.camera)).fit_frames, size=picture_size(data.camera, DRAWN))
    index: dict[str, Tensor] = {}
    written, pictured, summaries, owners = 0, [], [], []
    with (folder / _STATES).open("wb") as states, (folder / _PICTURES).open("wb") as pictures:
        passes = ("train", data, order, deadline - 0.1 * seconds), ("held", held, np.arange(len(held)), deadline)
        for name, part, episodes, until in passes:
            rows, index[f"{name}.first"] = [np.zeros(0, int)], torch.tensor(written)
            for episode, steps, film in _films(request, part, episodes, stride, until):
                means = []
                for features in _features(encoder, film):
                    states.write(encoder.project(features).permute(0, 2, 3, 1).half().cpu().numpy().tobytes())
                    means.append(encoder.summarise(features).cpu())
                if part is data:
                    drawn = np.arange(-written % every, len(film), every)
                    pictures.writelines(shrink(film[i, None]).tobytes() for i in drawn)
                    pictured += (written + drawn).tolist()
                    summaries.append(torch.cat(means)[_spread(len(film), 8)])
                    owners += [episode] * len(summaries[-1])
                rows.append(part.starts[episode] + steps)
                written += len(steps)
            index[f"{name}.rows"] = torch.from_numpy(np.concatenate(rows))
    encoder.cpu().recognise(torch.cat(summaries), torch.tensor(owners))
    with replacing(folder / _INDEX) as unfinished:
        buffers = {name: value.contiguous() for name, value in encoder.state_dict().items()}
        safetensors.torch.save_file(index | buffers | {"pictured": torch.tensor(pictured)}, unfinished)


def open_features(encoder: PatchEncoder, parts: Sequence[Recordings], folder: Path) -> list[Features]:
    """What `encode` left for each of `parts`. The encoder is set to the one that made them."""
    index, camera = safetensors.torch.load_file(folder / _INDEX), parts[0].camera
    encoder.cpu().load_state_dict({name: index[name] for name in encoder.state_dict()})
    table = DiskTable(folder / _STATES, (*grid_size(camera)[::-1], CHANNELS), np.float16)
    pictures = DiskTable(folder / _PICTURES, (*picture_size(camera, DRAWN)[::-1], 3))
    found = []
    for name, part in zip(("train", "held"), parts, strict=True):
        rows, order = index[f"{name}.rows"].sort()
        found.append(
            Features(
                part, rows.numpy(), (order + index[f"{name}.first"]).numpy(), table, pictures, index["pictured"].numpy()
            )
        )
    return found
