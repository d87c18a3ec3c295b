"""A contact sheet, with a row for each camera of a few episodes and a plot of their actions."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont, ImageOps

from gengoal.data import Data, Location, load_episodes, require_not_dataset_image
from gengoal.data.episode import Dataset, Take
from gengoal.errors import InputError, as_problem, require_range
from gengoal.pictures import PICTURE_SUFFIXES, require_output, save_picture, stacked

MAX_EPISODES = 32
_COLUMNS, _WIDTH, _HEIGHT, _TITLE = 8, 160, 120, 22
_MAX_CAMERAS, _MAX_PLOTS, _PLOT = 4, 16, 20


def _film(take: Take, camera: str) -> tuple[list[tuple[int, Image.Image]], int]:
    """Evenly spaced frames with their numbers, and how many frames there are."""
    length = sum(1 for _ in take.frames(camera, 16))
    wanted, size = np.linspace(0, length - 1, _COLUMNS).round().astype(int).tolist(), (_WIDTH - 2, _HEIGHT - 2)
    frames = {t: Image.fromarray(frame) for t, frame in enumerate(take.frames(camera, _HEIGHT)) if t in wanted}
    return [(t, ImageOps.pad(frames[t], size, color="white")) for t in wanted], length


def _plot(draw: ImageDraw.ImageDraw, top: int, values: np.ndarray, label: str, colour: tuple[int, ...]) -> None:
    """One value against time, from the middle of the first picture to that of the last. NaN is marked in red."""
    finite = np.isfinite(values)
    low, high = (values[finite].min(), values[finite].max()) if finite.any() else (0, 0)
    xs = np.linspace(_WIDTH / 2, _WIDTH * (_COLUMNS - 0.5), len(values))
    ys = top + _PLOT - 3 - (_PLOT - 6) * ((values - low) / (high - low) if high > low else np.full(len(values), 0.5))
    draw.line([(0, top), (_WIDTH * _COLUMNS, top)], "#eeeeee")
    draw.line(list(zip(xs[finite].tolist(), ys[finite].tolist(), strict=True)), colour, 2)
    for x in xs[~finite]:
        draw.line([(x, top), (x, top + _PLOT)], "red", 3)
    font = ImageFont.load_default(10)
    draw.text((2, top + 4), label[-14:], colour, font)
    draw.text((_WIDTH * (_COLUMNS - 0.5) + 3, top + 4), f"{low:.2g} to {high:.2g}", "black", font)


def _block(dataset: Dataset, name: str) -> Image.Image:
    take = dataset.open(name)
    films = {camera: _film(take, camera) for camera in list(take.cameras)[:_MAX_CAMERAS]}
    actions = (
        take.actions if take.actions is not None and take.actions.ndim == 2 and take.actions.size else np.zeros((1, 0))
    )
    plotted = sorted(np.argsort(np.ptp(actions, axis=0) == 0, kind="stable")[:_MAX_PLOTS])
    top = _TITLE + _HEIGHT * len(films)
    block = Image.new("RGB", (_WIDTH * _COLUMNS, top + _PLOT * len(plotted) + 8), "white")
    draw, font = ImageDraw.Draw(block), ImageFont.load_default(14)
    title = [name, f"{next(iter(films.values()))[1]} frames", " ".join((take.instruction or "")[:200].split())]
    title += [f"{len(plotted)} of {actions.shape[1]} action values"] * (len(plotted) < actions.shape[1])
    draw.text((2, 3), "   ".join(filter(None, title)), "black", font)
    for row, (camera, (frames, _)) in enumerate(films.items()):
        for column, (step, frame) in enumerate(frames):
            left, y = column * _WIDTH, _TITLE + row * _HEIGHT
            block.paste(frame, (left, y))
            label = str(step) if column else camera.rpartition(".")[2]
            draw.text((left + 3, y + 2), label, "white", font, stroke_width=2, stroke_fill="black")
    names = (dataset.action_spec and dataset.action_spec.names) or dataset.action_names or ()
    for row, k in enumerate(plotted):
        colour = ImageColor.getrgb(f"hsl({k * 137 % 360}, 70%, 35%)")
        _plot(draw, top + row * _PLOT, actions[:, k], str(names[k]) if k < len(names) else f"action {k}", colour)
    return block


def data_show(data: Data, out: Location | None = None, *, episodes: int = 6, **reading: Any) -> Image.Image:
    """Draw so many episodes, evenly spread. `reading` takes the options of `load_episodes`."""
    require_range("the number of episodes", episodes, 1, MAX_EPISODES)
    dataset, blocks, errors = load_episodes(data, **reading), [], []
    if out is not None:
        require_output(Path(out), PICTURE_SUFFIXES)
        require_not_dataset_image(Path(out), data)
    for index in np.unique(np.linspace(0, len(dataset) - 1, episodes).round().astype(int)):
        try:
            blocks.append(_block(dataset, dataset.names[index]))
        except InputError as error:
            errors.append(f"{dataset.names[index]}: {as_problem(error)}")
            blocks.append(Image.new("RGB", (_WIDTH * _COLUMNS, _TITLE), "white"))
            ImageDraw.Draw(blocks[-1]).text((2, 3), errors[-1], "red", ImageFont.load_default(14))
    if len(errors) == len(blocks):
        raise InputError(errors[0])
    sheet = stacked(blocks)
    if out is not None:
        save_picture(sheet, Path(out))
    return sheet
