"""Frames from video files, through PyAV."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gengoal.errors import InputError
from gengoal.images import MAX_PIXELS

if TYPE_CHECKING:
    from av.container import InputContainer

SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi")
_CONTAINERS = {"format_whitelist": "mov,matroska,avi,gif"}
"""A playlist under a video's name would make FFmpeg open other files and addresses."""


@contextmanager
def _opened(path: Path) -> Iterator["InputContainer"]:
    import av

    try:
        with av.open(str(path.absolute()), container_options=_CONTAINERS) as container:
            if not container.streams.video or not (codec := container.streams.video[0].codec_context):
                raise InputError(f"{path} has no video that FFmpeg can decode")
            if codec.width * codec.height > MAX_PIXELS:
                raise InputError(f"the frames of {path} are too large: the limit is {MAX_PIXELS:,} pixels")
            yield container
    except av.FFmpegError as error:
        raise InputError(f"cannot decode {path}: {error.strerror}") from error


def video_frames(path: Path, side: int | None, begin: float = -math.inf, end: float = math.inf) -> Iterator[np.ndarray]:
    """The upright frames that are shown from `begin` seconds until before `end`."""
    from av.video.reformatter import VideoReformatter

    with _opened(path) as container:
        stream, converter = container.streams.video[0], VideoReformatter()
        if begin > 0 and stream.time_base:
            container.seek(int(begin / stream.time_base), stream=stream)
        for frame in container.decode(stream):
            if (frame.time or 0) >= end:
                return
            if (frame.time or 0) >= begin:
                scale = min(side / min(frame.width, frame.height), 1) if side else 1
                size = round(frame.width * scale), round(frame.height * scale)
                pixels = converter.reformat(frame, *size, "rgb24", interpolation="AREA" if scale < 1 else None)
                yield np.rot90(pixels.to_ndarray(), round(frame.rotation / 90))


def describe(path: Path) -> tuple[int, float | None]:
    """The number of frames, or 0, and their rate, as the header has them."""
    with _opened(path) as container:
        stream = container.streams.video[0]
        return stream.frames, float(stream.average_rate) if stream.average_rate else None


def playable_seconds(path: Path) -> float:
    """Infinity for a whole file, how far one that was cut short plays, and 0 for one that is absent or unreadable."""
    if not path.is_file():
        return 0
    if _has_whole_boxes(path):
        return math.inf
    try:
        with _opened(path) as container:
            if "mov" not in container.format.name:
                return math.inf
            packets = (each for each in container.demux(video=0) if each.pts is not None and not each.is_corrupt)
            return max((float(((p.pts or 0) + (p.duration or 0)) * (p.time_base or 0)) for p in packets), default=0)
    except InputError:
        return 0


def _has_whole_boxes(path: Path) -> bool:
    """Whether it is an MP4 that has its index and is as long as it says. This takes a hundredth of opening it."""
    size, position, kinds = path.stat().st_size, 0, set()
    with path.open("rb") as file:
        while position + 8 <= size:
            file.seek(position)
            length, kind, long_length = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
            position += max({0: size - position, 1: long_length}.get(length, length), 8)
            kinds.add(kind)
    return position <= size and b"moov" in kinds
