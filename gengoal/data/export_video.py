"""One camera of an export: episodes end to end in MP4 files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gengoal.images import Camera

CHUNK_FILES = 1000
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
_MAX_BYTES = 200 * 2**20
_MAX_SECONDS = 500
"""No episode starts later in a file. LeRobot looks frames up in float32, within a tolerance of 0.0001 s."""


def file_place(number: int) -> dict[str, int]:
    return {"chunk_index": number // CHUNK_FILES, "file_index": number % CHUNK_FILES}


class Reel:
    """Lossless H.264 in RGB or, if `lossy`, the usual subsampled kind, whose sides must be even."""

    def __init__(self, root: Path, key: str, shape: tuple[int, ...], fps: int, lossy: bool) -> None:
        self.root, self.key, self.fps, self.lossy = root, key, fps, lossy
        self.height, self.width = (side + side % 2 * lossy for side in shape[:2])
        self.resized = False
        self._files = self._frames = self._bytes = 0
        self._container: Any = None

    @property
    def feature(self) -> dict[str, Any]:
        pixels = "yuv420p" if self.lossy else "gbrp"
        info = {"height": self.height, "width": self.width, "codec": "h264", "pix_fmt": pixels, "fps": self.fps}
        return {
            "dtype": "video",
            "shape": [self.height, self.width, 3],
            "names": ["height", "width", "channels"],
            "info": {f"video.{k}": v for k, v in (info | {"channels": 3}).items()} | {"has_audio": False},
        }

    def add(self, frames: Iterable[np.ndarray]) -> tuple[dict[str, Any], np.ndarray]:
        """The columns that locate the episode, and a sample of its pixels from 0 to 1."""
        import av

        if not self._container or self._bytes > _MAX_BYTES or self._frames > _MAX_SECONDS * self.fps:
            self._start_file()
        first, pixels, size = self._frames, [], (self.width, self.height)
        for frame in frames:
            if frame.shape[1::-1] != size:
                frame, self.resized = Camera(*size).fit(Image.fromarray(frame), size), True
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")
            picture.pts, self._frames = self._frames, self._frames + 1
            for packet in self._stream.encode(picture):
                self._bytes += packet.size
                self._container.mux(packet)
            pixels.append(frame[:: self.height // 12 + 1, :: self.width // 12 + 1].reshape(-1, 3).copy())
        times = {"from_timestamp": first / self.fps, "to_timestamp": self._frames / self.fps}
        columns = {f"videos/{self.key}/{k}": v for k, v in (file_place(self._files - 1) | times).items()}
        return columns, np.concatenate(pixels) / 255

    def _start_file(self) -> None:
        import av

        self.close()
        path = self.root / VIDEO_PATH.format(video_key=self.key, **file_place(self._files))
        path.parent.mkdir(parents=True, exist_ok=True)
        self._container = av.open(str(path.absolute()), "w")
        # Frequent key frames and no reordering keep any one frame quick to reach.
        options = {"crf": "18" if self.lossy else "0", "g": "4", "bf": "0", "preset": "veryfast"}
        self._stream = self._container.add_stream("libx264" if self.lossy else "libx264rgb", self.fps, options)
        codec = self._stream.codec_context
        codec.width, codec.height, codec.pix_fmt = self.width, self.height, "yuv420p" if self.lossy else "rgb24"
        self._files, self._frames, self._bytes = self._files + 1, 0, 0

    def close(self) -> None:
        if self._container:
            self._container.mux(self._stream.encode())
            self._container.close()
            self._container = None
