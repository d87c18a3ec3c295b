"""`train`: from episodes to a model folder and a report."""

import json
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from gengoal.actions import ActionSpec
from gengoal.agent import Agent
from gengoal.data import Data, Location, require_outside
from gengoal.errors import InputError
from gengoal.files import contents, exclusive, replacing
from gengoal.images import Camera
from gengoal.learned import CONFIG, WEIGHTS
from gengoal.model import Model
from gengoal.pictures import DISPLAY_SIDE, stacked, strip
from gengoal.pilots import perceive
from gengoal.reports import PAGE, REPORT, Report
from gengoal.sources import AnyModel, load_models
from gengoal.training.absolute import as_changes, find_targets
from gengoal.training.assessment import assess, assess_video
from gengoal.training.body import choose_stride
from gengoal.training.cache import build_cache
from gengoal.training.curriculum import add_language, learn_all
from gengoal.training.features import read_frames
from gengoal.training.grips import as_switch, find_squeeze
from gengoal.training.loop import Schedule, keep_freed_memory
from gengoal.training.objects.pipeline import MISSED_IMAGE
from gengoal.training.recordings import Recordings, open_recordings
from gengoal.training.request import Request
from gengoal.training.run import Run
from gengoal.training.team import Team, assembled

DEFAULT_MINUTES, TUNING_MINUTES = 20.0, 5.0
WORK = "training"
_STRIPS = 6
_REPORT_SECONDS = 10


def train(
    data: Data,
    out: Location,
    *,
    init: Location | None = None,
    minutes: float | None = None,
    seed: int = 0,
    cameras: str | Sequence[str] = (),
    wrist_cameras: str | Sequence[str] = (),
    instructions: Location | None = None,
    actions: ActionSpec | str | None = None,
    weights: Sequence[float] | None = None,
    encoder: str | None = None,
    held_out: Data | None = None,
    held_out_share: float = 0.1,
    skip_nan: bool = False,
    language_only: bool = False,
    text_encoder: str | None = None,
    devices: int = 1,
    nodes: int = 1,
    progress: bool = False,
) -> Agent:
    """Learn a model in about `minutes`, or fine-tune `init`, and store it in `out` with a report.

    The same call resumes an interrupted one. The options are those of the command.
    """
    began, folder = time.monotonic(), Path(out).absolute()
    request = Request(
        data=data,
        out=folder,
        init=init,
        minutes=minutes if minutes is not None else DEFAULT_MINUTES if init is None else TUNING_MINUTES,
        seed=seed,
        cameras=(cameras,) if isinstance(cameras, str) else tuple(cameras),
        wrist_cameras=(wrist_cameras,) if isinstance(wrist_cameras, str) else tuple(wrist_cameras),
        instructions=instructions,
        actions=actions,
        weights=weights,
        encoder=encoder,
        held_out=held_out,
        held_out_share=held_out_share,
        skip_nan=skip_nan,
        language_only=language_only,
        text_encoder=text_encoder,
        devices=devices,
        nodes=nodes,
        progress=progress,
    )
    # Only the first process reads the data.
    helper = replace(request, data=(), held_out=None, weights=None, progress=False)
    with assembled(devices, nodes, partial(_run, helper, began)) as team:
        _run(request, began, team)
    return Agent.from_pretrained(folder)


def _run(request: Request, began: float, team: Team) -> None:
    """What each process does."""
    work, budget = request.out / WORK, 60 * request.minutes
    with ExitStack() as stack:
        team.first(lambda: _require_free(request))
        old = _initial(request.init)
        keep_freed_memory()
        team.first(lambda: stack.enter_context(_claimed(request)))
        team.first(lambda: build_cache(request, work, partial(_camera_for, old)))
        if not work.is_dir():
            raise InputError(f"{request.out} must be a folder that every node shares")
        data, held, problems = open_recordings(work, request.held_out_share)
        team.first(lambda: _require_same(request, data))
        deadline = began + 0.98 * budget - _REPORT_SECONDS
        schedule = Schedule((), budget, work, request.progress and not team.rank, team, deadline)
        targets, stride = find_targets(data), choose_stride(data, old)
        squeeze = find_squeeze(data, targets, old)
        data, held = (as_switch(as_changes(part, targets), squeeze).thinned(stride) for part in (data, held))
        run = Run(request, data, held, targets, schedule)
        model, trained = add_language(run, old) if request.language_only else learn_all(run, old, squeeze)

        def finish() -> None:
            names, errors = [clip.name for clip in held.clips], assess(trained) if trained else (None, None)
            video = assess_video(request, model, held)
            report = Report(model.config.encoder, schedule.said, len(data), names, *errors, problems, video)
            report.save(request.out, list(_strips(request, Agent(model), held)))
            model.save(request.out)

        team.first(finish)


def _initial(init: Location | None) -> AnyModel | None:
    """Of an exploration's folder, the practised model."""
    models = [] if init is None else load_models(init)
    particular = [model for model in models if not (isinstance(model, Model) and model.broad)]
    if len(particular or models) > 1:
        raise InputError(f"{init} holds several models; start from one of its subfolders")
    return next(iter(particular or models), None)


@torch.no_grad()
def _camera_for(old: AnyModel | None, camera: Camera, frame: np.ndarray) -> Camera:
    """Pictures of a scene that the initial model knows are cropped as its own were."""
    if isinstance(old, Model) and not old.broad and perceive(old, [Image.fromarray(frame)])[1] <= 1:
        return replace(old.config.camera, name=camera.name)
    return camera


def _require_free(request: Request) -> None:
    folder = request.out
    require_outside(folder, request.data)
    if folder.is_file():
        raise InputError(f"{folder} is a file; name a folder for the model")
    if (folder / CONFIG).exists():
        raise InputError(f"{folder} already holds a model; choose a new folder")
    names = contents(folder) if folder.exists() else set()
    ours = (folder / WORK / "run.json").exists() or ((folder / WORK).is_dir() and not contents(folder / WORK))
    if names - {MISSED_IMAGE} - ({WORK, WEIGHTS, REPORT, PAGE} if ours else set()):
        raise InputError(f"{folder} holds other files; choose a new or empty folder")


def _has_learned(work: Path) -> bool:
    return any(work.glob("[a-z]*.ckpt")) or any(work.glob("[a-z]*.safetensors"))


@contextmanager
def _claimed(request: Request) -> Iterator[None]:
    """The work folder goes when the model is whole, or when input is refused before anything was learned."""
    folder, work = request.out, request.out / WORK
    _ = request.sources  # Data that cannot be opened is refused before any folder is made.
    with exclusive(folder):
        _require_free(request)
        work.mkdir(exist_ok=True)
        (work / "run.json").touch()
        try:
            yield
        except (InputError, OSError):
            if not _has_learned(work):
                shutil.rmtree(work)
            raise
        shutil.rmtree(work)


def _require_same(request: Request, data: Recordings) -> None:
    """Record what the checkpoints belong to, or check that they belong to this run."""
    work, init = request.out / WORK, request.init and str(request.init)
    run = {"data": data.fingerprint(), "seed": request.seed, "init": init, "encoder": request.encoder}
    if _has_learned(work) and (work / "run.json").read_text() != json.dumps(run):
        raise InputError(f"{work.parent} holds an unfinished run with other data, seed or --init; choose a new folder")
    with replacing(work / "run.json") as unfinished:
        unfinished.write_text(json.dumps(run))


def _strips(request: Request, agent: Agent, held: Recordings) -> Iterator[tuple[str, Image.Image]]:
    """Each plan above the frames that came between its two pictures."""
    size = held.camera.size(DISPLAY_SIDE)
    for index, clip in list(enumerate(held.clips))[:: len(held) // (_STRIPS + 1) + 1]:
        plan = agent.plan(*read_frames(request, held, size, (index, np.array([0, clip.length - 1]))))
        steps = np.unique(np.linspace(0, clip.length - 1, max(len(plan.subgoals) + 1, 2)).round().astype(int))
        frames = map(Image.fromarray, read_frames(request, held, size, (index, steps)))
        yield (
            clip.name,
            stacked(
                [plan.strip(), strip([(f"frame {t * held.stride}", f) for t, f in zip(steps, frames, strict=True)])]
            ),
        )
