"""The cache: every episode that is fit to train on, decoded once and kept on disk for the length of a run."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from gengoal.actions import ActionSpec
from gengoal.data.info import grouped
from gengoal.errors import ChecksumError, InputError, as_problem
from gengoal.files import replacing
from gengoal.images import Camera
from gengoal.parallel import map_threads
from gengoal.training.reading import NonFiniteError, Read, cameras_of, read_episode
from gengoal.training.request import Request

MAX_FRAMES = 20_000_000
INDEX, TABLES = "index.json", "tables.npz"
FRAMES, VIEWS, WRIST = "frames.bin", "views.bin", "wrist.bin"
_VIEWS = 3000
_SHOWN = 10
_log = logging.getLogger("gengoal")


@dataclass(frozen=True)
class Clip:
    """One cached episode."""

    source: int
    name: str
    length: int
    acted: bool
    digest: str
    offset: int
    """Its first row in the cache."""
    instructions: Sequence[str] = ()
    """Its own and its rewordings, tidied."""
    weight: float = 1.0
    """Of each of its frames."""


def _first_cameras(request: Request, adjust: Callable[[Camera, np.ndarray], Camera]) -> list[Camera]:
    """Those of the first episode that can be read, taking one with actions if there is any."""
    errors, found = [], None
    for dataset in (source.dataset for source in request.sources if not source.held_out):
        for name in dataset.names:
            try:
                take = dataset.open(name)
                if found and take.actions is None:
                    continue
                firsts = {camera: next(take.frames(camera)) for camera in cameras_of(take, request.wrist_cameras)}
            except InputError as error:
                errors.append(f"{name}: {as_problem(error)}")
                continue
            found = [Camera(frame.shape[1], frame.shape[0], camera) for camera, frame in firsts.items()]
            found[0] = adjust(found[0], next(iter(firsts.values())))
            if take.actions is not None:
                return found
    if not found or request.wrist_cameras:
        raise InputError(errors[0] if errors else "a wrist camera serves only the policy, and this data has no actions")
    return found


def _reads(
    request: Request, cameras: Sequence[Camera], unfit: list[tuple[str, str]]
) -> Iterator[tuple[int, str, Read]]:
    """Each fit episode, with its source's number and its name. The others are added to `unfit`."""
    named = [(number, name) for number, source in enumerate(request.sources) for name in source.dataset.names]
    views, every = max(_VIEWS // len(named), 1), -(-len(named) // _VIEWS)

    def read(index: int) -> Read | InputError | None:
        dataset, name = request.sources[named[index][0]].dataset, named[index][1]
        try:
            return read_episode(dataset, name, cameras, request.wrist_cameras, views * (index % every == 0))
        except InputError as error:
            return error

    outcomes = map_threads(read, range(len(named)), "reading", request.progress)
    for (number, name), outcome in zip(named, outcomes, strict=True):
        if isinstance(outcome, ChecksumError):
            raise outcome
        if isinstance(outcome, NonFiniteError) and not request.skip_nan:
            raise InputError(f"{name}: {outcome}; --skip-nan leaves such episodes out")
        if isinstance(outcome, InputError):
            unfit.append((name, str(outcome)))
        elif outcome:
            yield number, name, outcome


def _joined(tables: Sequence[np.ndarray | None], clips: Sequence[Clip], width: int) -> np.ndarray:
    """With zeros for the episodes that have none."""
    joined = np.zeros((clips[-1].offset + clips[-1].length, width), np.float32)
    for rows, clip in zip(tables, clips, strict=True):
        if rows is not None and width:
            joined[clip.offset : clip.offset + clip.length] = rows
    return joined


def build_cache(request: Request, folder: Path, adjust: Callable[[Camera, np.ndarray], Camera]) -> None:
    """Unless `folder` already has the same files' cache. `adjust` may choose another camera, given a first frame."""
    signature, sources = request.signature(), request.sources
    if signature and (folder / INDEX).exists() and json.loads((folder / INDEX).read_bytes())["signature"] == signature:
        return
    (folder / INDEX).unlink(missing_ok=True)
    cameras, unfit = _first_cameras(request, adjust), list[tuple[str, str]]()
    clips, actions, proprio, view_rows, total = [], [], [], [], 0
    with ExitStack() as stack:
        files = {name: stack.enter_context((folder / name).open("wb")) for name in (FRAMES, VIEWS, WRIST)}
        for number, name, read in _reads(request, cameras, unfit):
            files[FRAMES].write(read.frames.tobytes())
            files[WRIST].write(read.wrist.tobytes())
            files[VIEWS].writelines(view.tobytes() for view in read.views.values())
            view_rows += [total + step for step in read.views]
            actions.append(read.actions)
            proprio.append(read.proprio)
            digest = hashlib.sha256(read.frames[[0, -1]].tobytes()).hexdigest()[:16]
            clips.append(
                Clip(number, name, len(read.frames), read.actions is not None, digest, total, read.instructions)
            )
            if (total := total + len(read.frames)) > MAX_FRAMES:
                raise InputError(f"training takes at most {MAX_FRAMES:,} frames")
    if all(sources[clip.source].held_out for clip in clips):
        causes = "; ".join(grouped(unfit)[:3]) or "all are marked as faults"
        raise InputError(f"no episode is fit to train on: {causes}")

    specs = (sources[clip.source].dataset.action_spec for clip in clips if clip.acted)
    spec = next(specs, None) or ActionSpec(0)
    widths = {0 if rows is None else rows.shape[1] for rows, clip in zip(proprio, clips, strict=True) if clip.acted}
    if len(widths - {0}) > 1:
        raise InputError(f"the episodes' proprioception differs in size: {sorted(widths - {0})}")
    tables = _joined(actions, clips, spec.size), _joined(proprio, clips, min(widths, default=0))
    np.savez(folder / TABLES, actions=tables[0], proprio=tables[1], view_rows=view_rows)

    problems = [problem for source in sources for problem in source.dataset.problems]
    problems += [f"left out {each}" for each in grouped(unfit)]
    problems += ["some episodes have no proprioception, so none is used"] * (len(widths) > 1)
    for problem in problems[:_SHOWN]:
        _log.warning("%s", problem)
    if len(problems) > _SHOWN:
        _log.warning("and %d more problems, which the report lists", len(problems) - _SHOWN)
    index = {
        "signature": signature,
        "cameras": list(map(asdict, cameras)),
        "action_spec": asdict(spec),
        "rate_hz": spec.rate_hz or sources[0].dataset.rate_hz,
        "sources": [(source.weight, source.held_out) for source in sources],
        "clips": list(map(vars, clips)),
        "problems": problems,
    }
    with replacing(folder / INDEX) as unfinished:
        unfinished.write_text(json.dumps(index))
