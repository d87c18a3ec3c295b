"""One episode, checked and brought to the sizes that training uses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gengoal.data.episode import Dataset, Take
from gengoal.data.info import BLACK
from gengoal.encoders.wrist import WRIST_SIDE
from gengoal.errors import InputError
from gengoal.images import MAX_VIEW_SIDE, Camera, find_camera
from gengoal.language.text import MAX_CHARACTERS, tidy

MIN_EPISODE, MAX_EPISODE = 4, 100_000
DECODED_SIDE = 2 * MAX_VIEW_SIDE
"""Large frames are shrunk to this as they are decoded."""


class NonFiniteError(InputError):
    """Unlike a missing file, this is no accident of copying, so it stops training unless it was expected."""


@dataclass(frozen=True)
class Read:
    frames: np.ndarray
    views: dict[int, np.ndarray]
    """Some of the frames, at the decoder's size."""
    wrist: np.ndarray
    actions: np.ndarray | None
    proprio: np.ndarray | None
    instructions: list[str]


def cameras_of(take: Take, wrists: Sequence[str]) -> list[str]:
    """The scene camera, then the wrist cameras, which only an episode with actions needs."""
    named = {name: find_camera(name, take.cameras) for name in wrists if take.actions is not None}
    if missing := [name for name, camera in named.items() if not camera]:
        raise InputError(f"it has no camera {missing[0]}; choose from {', '.join(take.cameras)}")
    scenes = [camera for camera in take.cameras if camera not in named.values()]
    if not scenes:
        raise InputError("it has no camera for the scene besides those on the wrist")
    return [scenes[0], *filter(None, named.values())]


def _frames(take: Take, name: str) -> Iterator[np.ndarray]:
    """Each as a batch of one."""
    for step, frame in enumerate(take.frames(name, DECODED_SIDE)):
        if step == MAX_EPISODE:
            raise InputError(f"it has over {MAX_EPISODE:,} frames")
        yield frame[None]


def _scene(take: Take, name: str, camera: Camera, count: int) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """The frames, and about `count` views: evenly spread ones, and the last, in which the objects are at rest."""
    frames, views, stride = [], dict[int, np.ndarray](), 1
    for step, frame in enumerate(_frames(take, name)):
        frames.append(camera.fit_frames(frame, camera.encoder_size))
        if count > 1 and step % stride == 0:
            views[step] = camera.fit_frames(frame, camera.view_size)
        if len(views) > 1.4 * count:  # How many frames will come is not known.
            stride *= 2
            views = {t: view for t, view in views.items() if t % stride == 0}
    return np.concatenate(frames), views | ({step: camera.fit_frames(frame, camera.view_size)} if count else {})


def read_episode(
    dataset: Dataset, name: str, cameras: Sequence[Camera], wrists: Sequence[str], views: int
) -> Read | None:
    """None if its recorder marked it as a fault. One that is unfit for any other reason raises that reason."""
    if (take := dataset.open(name)).fault:
        return None
    scene, *others = cameras_of(take, wrists)
    frames, kept = _scene(take, scene, cameras[0], views)
    films = {scene: frames}
    for other, camera in zip(others, cameras[1:], strict=False):
        films[other] = np.concatenate([camera.fit_frames(each, (WRIST_SIDE,) * 2) for each in _frames(take, other)])
    if misfits := take.misfits({camera: len(film) for camera, film in films.items()}, dataset.action_spec):
        raise InputError(misfits[0])
    if non_finite := take.non_finite():
        raise NonFiniteError(non_finite[0])
    if len(frames) < MIN_EPISODE:
        raise InputError(f"it has under {MIN_EPISODE} frames")
    if dark := [camera for camera, film in films.items() if film.max() <= BLACK]:
        raise InputError(f"camera {dark[0]} is black")
    if (frames == frames[0]).all():
        raise InputError(f"the picture of camera {scene} never changes")

    wrist = np.zeros((len(frames), len(wrists), WRIST_SIDE, WRIST_SIDE, 3), np.uint8)
    for index, other in enumerate(others):
        wrist[:, index] = films[other]
    actions = None
    if take.actions is not None:
        sent = take.actions[slice(*take.valid_actions)].astype(np.float32)
        actions = np.pad(sent, ((0, len(frames) - len(sent)), (0, 0)), "edge")
    # Proprioception serves the policy, so it is of no use without actions.
    proprio = None if take.proprio is None or actions is None else take.proprio.astype(np.float32)
    texts = map(tidy, (take.instruction or "", *take.rewordings))
    return Read(frames, kept, wrist, actions, proprio, [text for text in texts if 0 < len(text) <= MAX_CHARACTERS])
