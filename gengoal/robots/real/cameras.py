"""A USB camera or a stream, read without pause so that the frame at hand is always the newest."""

import threading
import time
from typing import Any
from urllib.parse import urlsplit

import av
import numpy as np
from PIL import Image

from gengoal.errors import InputError, RobotFault
from gengoal.images import decode_picture
from gengoal.robots.real.driver import Reading, as_fault
from gengoal.robots.real.file import RobotFile

MAX_SIDE = 256
"""Larger pictures are shrunk. No model looks at more, and episodes stay small."""
_OPEN_SECONDS, _READ_SECONDS = 10.0, 3.0
_MAX_PIXELS = 4096**2
_PROTOCOLS = "http,https,tls,tcp,udp,rtp,rtsp,rtsps,httpproxy"
"""No file, whatever a server's playlist asks for."""


def _shrunk(width: int, height: int) -> tuple[int, int]:
    scale = min(MAX_SIDE / max(width, height), 1)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def served_picture(reading: Reading) -> np.ndarray:
    """The Bridge server hands RGB to an encoder that takes it for BGR."""
    with as_fault("the camera is broken", InputError):
        picture = decode_picture(reading.picture or b"", "the robot server's picture", MAX_SIDE)
    return np.array(picture.resize(_shrunk(*picture.size), Image.Resampling.BOX))[..., ::-1].copy()


def _settings(file: RobotFile) -> tuple[str | None, dict[str, str]]:
    """FFmpeg's format and options."""
    # Not fflags=nobuffer: it drops the first keyframe, and nothing decodes until the next.
    options = {"probesize": "32768", "analyzeduration": "1", "fpsprobesize": "0"}
    if not file.camera_source.startswith("/dev/"):
        return None, options | {"protocol_whitelist": _PROTOCOLS, "rtsp_transport": "tcp"}
    if file.camera_size:
        options["video_size"] = "{}x{}".format(*file.camera_size)
    return "v4l2", options | ({"framerate": f"{file.camera_fps:g}"} if file.camera_fps else {})


class LiveCamera:
    def __init__(self, file: RobotFile) -> None:
        url, self._file = urlsplit(file.camera_source), file
        self.name = f"{url.scheme}://{url.netloc.rpartition('@')[2]}" if url.scheme else file.camera_source
        """Without the parts of a URL that may hold a password."""
        self.frames, self._ended, self._closed, self._first = 0, "", False, threading.Event()
        self._newest: tuple[av.VideoFrame, float] | None = None
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()
        self._first.wait(_OPEN_SECONDS + _READ_SECONDS)
        if not self._newest:
            self.close()
            raise RobotFault(f"cannot open the camera {self.name}: {self._ended or 'it sends no picture'}")

    def _read(self) -> None:
        kind, options = _settings(self._file)
        try:
            timeout = _OPEN_SECONDS, _READ_SECONDS
            container: Any = av.open(self._file.camera_source, format=kind, options=options, timeout=timeout)
            with container:
                stream = container.streams.video[0]
                # Frame threads would each hold a picture back.
                stream.codec_context.thread_type = "SLICE"
                stream.codec_context.options = {"max_pixels": str(_MAX_PIXELS)}
                for packet in container.demux(stream):
                    arrived = time.monotonic()
                    for frame in _decoded(packet):
                        self._newest, self.frames = (frame, arrived), self.frames + 1
                        self._first.set()
                    if self._closed:
                        break
            self._ended = "its stream ended"
        except (av.FFmpegError, IndexError, ValueError) as error:
            self._ended = getattr(error, "strerror", None) or "it has no video"
        finally:
            self._first.set()

    def newest(self) -> tuple[np.ndarray, float]:
        """The picture, and the seconds since it arrived."""
        assert self._newest
        frame, arrived = self._newest
        age = time.monotonic() - arrived
        if self._ended:
            raise RobotFault(f"the camera {self.name} is unplugged or cut off: {self._ended}")
        if age > self._file.camera_max_age:
            raise RobotFault(f"the camera {self.name} is frozen: its newest picture is {age:.1f} s old")
        return frame.reformat(*_shrunk(frame.width, frame.height), "rgb24", interpolation="AREA").to_ndarray(), age

    def close(self) -> None:
        self._closed = True
        self._thread.join(_READ_SECONDS + 1)


def _decoded(packet: Any) -> list[av.VideoFrame]:
    """USB cameras send a torn frame now and then."""
    try:
        return list(packet.decode())
    except av.InvalidDataError:
        return []
