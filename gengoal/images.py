"""Reading users' pictures, and fitting them to a model's camera. Arrays are uint8 (height, width, RGB)."""

import io
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageOps

from gengoal.errors import InputError

Picture: TypeAlias = str | os.PathLike[str] | Image.Image | np.ndarray

SCENE_CAMERA = "scene"
MAX_PIXELS = 64_000_000
MIN_SIDE = 16
ENCODER_SIDE = 64
MAX_VIEW_SIDE = 128
PLANNING_SIDE = 512
"""More than any encoder or strip needs."""
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "PPM")


def read_picture(picture: Picture, side: int | None = None) -> Image.Image:
    """An upright 8-bit RGB image. A JPEG file may be shrunk, which is quicker, while its sides are `side` or more."""
    if isinstance(picture, np.ndarray):
        if picture.dtype != np.uint8 or picture.ndim != 3 or picture.shape[2] not in (3, 4):
            raise InputError(f"a picture is uint8 (height, width, 3), not {picture.dtype} {picture.shape}")
        return _upright_rgb(Image.fromarray(picture), "the picture")
    if isinstance(picture, Image.Image):
        return _upright_rgb(picture, "the picture")
    if not isinstance(picture, str | os.PathLike):
        raise InputError(f"a picture is a path, a PIL image or an array, not {type(picture).__name__}")
    return decode_picture(picture, str(picture), side)


def decode_picture(source: bytes | str | os.PathLike[str], name: str, side: int | None = None) -> Image.Image:
    """`source` is a file's path or its contents."""
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    try:
        with Image.open(file, formats=_FORMATS) as image:
            if side and image.width * image.height <= MAX_PIXELS:
                image.draft(None, (side, side))
            return _upright_rgb(image, name)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{name} is too large: the limit is {MAX_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{name} is damaged, or not one of {', '.join(_FORMATS)}") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from error


def _upright_rgb(image: Image.Image, name: str) -> Image.Image:
    size = f"{image.width} x {image.height}"
    if image.width * image.height > MAX_PIXELS:
        raise InputError(f"{name} is too large at {size}: the limit is {MAX_PIXELS:,} pixels")
    if min(image.size) < MIN_SIDE:
        raise InputError(f"{name} is too small at {size}: each side needs {MIN_SIDE} pixels")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # Pillow clips 16-bit grey where it should scale it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGB")


def find_camera(name: str, cameras: Collection[str]) -> str | None:
    """`top` and `observation.images.top` name each other."""
    alike = [each for each in cameras if f".{each}".endswith(f".{name}") or name.endswith(f".{each}")]
    return name if name in cameras else alike[0] if len(alike) == 1 else None


def read_camera_image(images: Mapping[str, Picture], camera_name: str) -> Image.Image:
    if not (name := find_camera(camera_name, images)):
        raise InputError(f"the model learned from the camera {camera_name!r}, which is not among {list(images)}")
    return read_picture(images[name])


def read_scene_image(image: Picture | Mapping[str, Picture], camera_name: str) -> Image.Image:
    """The only image given or, among several cameras' images, that of `camera_name`."""
    if not isinstance(image, Mapping):
        return read_picture(image)
    return read_camera_image(image, next(iter(image)) if len(image) == 1 else camera_name)


@dataclass(frozen=True)
class Camera:
    """The camera of a model's training data. Other pictures are cropped about their middle to match."""

    width: int
    height: int
    name: str = SCENE_CAMERA

    def size(self, long_side: int) -> tuple[int, int]:
        """Width and height at this aspect ratio, in multiples of four."""
        scale = long_side / max(self.width, self.height) / 4
        return max(4 * round(self.width * scale), 16), max(4 * round(self.height * scale), 16)

    @property
    def encoder_size(self) -> tuple[int, int]:
        return self.size(ENCODER_SIDE)

    @property
    def view_size(self) -> tuple[int, int]:
        """What the decoder draws."""
        return self.size(min(max(self.width, self.height, ENCODER_SIDE), MAX_VIEW_SIDE))

    def fit(self, image: Image.Image, size: tuple[int, int]) -> np.ndarray:
        width = min(image.width, image.height * self.width / self.height)
        height = min(image.height, image.width * self.height / self.width)
        left, top = (image.width - width) / 2, (image.height - height) / 2
        method = Image.Resampling.HAMMING if width >= size[0] else Image.Resampling.BICUBIC
        return np.array(image.resize(size, method, (left, top, left + width, top + height), reducing_gap=4))

    def fit_frames(self, frames: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        if frames.shape[2:0:-1] == size == (self.width, self.height):
            return frames
        return np.stack([self.fit(Image.fromarray(frame), size) for frame in frames])
