"""Pictures and videos for people to look at."""

import base64
import io
import os
from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gengoal.errors import InputError
from gengoal.files import replacing, require_not_input

DISPLAY_SIDE = 256
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")
VIDEO_SUFFIXES = (".mp4", ".gif")
FILM_SIDE = 384
_CAPTION, _GAP = 24, 4


def sheet(panels: Sequence[tuple[str, Image.Image]], columns: int) -> Image.Image:
    """Captioned panels of one size, in rows."""
    width, height = panels[0][1].width + _GAP, panels[0][1].height + _CAPTION
    page = Image.new("RGB", (min(len(panels), columns) * width - _GAP, -(-len(panels) // columns) * height), "white")
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(15)
    for index, (caption, image) in enumerate(panels):
        left, top = index % columns * width, index // columns * height
        page.paste(image, (left, top + _CAPTION))
        draw.text((left + 4, top + 3), caption, "black", font)
    return page


def strip(panels: Sequence[tuple[str, Image.Image]]) -> Image.Image:
    return sheet(panels, len(panels))


def run_view(frame: np.ndarray) -> np.ndarray:
    """The camera's panel if the frame is of a film by `gengoal run`, and otherwise all of it."""
    filmed = frame.shape[:2] == (FILM_SIDE + _CAPTION, 2 * FILM_SIDE + _GAP)
    return frame[_CAPTION:, :FILM_SIDE] if filmed else frame


def stacked(rows: Sequence[Image.Image]) -> Image.Image:
    page, top = Image.new("RGB", (max(row.width for row in rows), sum(row.height for row in rows)), "white"), 0
    for row in rows:
        page.paste(row, (0, top))
        top += row.height
    return page


def data_url(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def require_output(path: Path, suffixes: Sequence[str], input_paths: Iterable[Path] = ()) -> None:
    """Raise `InputError` unless `path` has one of `suffixes`, can be written, and is none of `input_paths`."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file that ends in {', '.join(suffixes)}")
    if path.suffix.lower() not in suffixes:
        raise InputError(f"cannot write {path}: the name must end in {', '.join(suffixes)}")
    parent = next(directory for directory in path.absolute().parents if directory.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"cannot write {path}: {parent} is not a writable directory")
    require_not_input(path, input_paths)


def save_picture(image: Image.Image, path: Path, input_paths: Iterable[Path] = ()) -> None:
    require_output(path, PICTURE_SUFFIXES, input_paths)
    with replacing(path) as partial:
        image.save(partial)


def save_video(frames: Sequence[Image.Image], rate_hz: float, path: Path, input_paths: Iterable[Path] = ()) -> None:
    require_output(path, VIDEO_SUFFIXES, input_paths)
    with replacing(path) as partial:
        if path.suffix.lower() == ".gif":
            frames[0].save(partial, save_all=True, append_images=frames[1:], duration=1000 / rate_hz, loop=0)
            return
        import av

        with av.open(str(partial), "w") as container:
            stream = container.add_stream("h264", rate=Fraction(rate_hz).limit_denominator(1000))
            stream.codec_context.width, stream.codec_context.height = frames[0].size
            for frame in frames:
                container.mux(stream.encode(av.VideoFrame.from_image(frame)))
            container.mux(stream.encode())
