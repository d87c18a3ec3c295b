"""Streams with predicted frames, served on loopback."""

import io
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import av
import numpy as np

from gengoal.robots.real.cameras import LiveCamera


def encode_stream(frame_count):
    """H.264 in MPEG-TS, with one keyframe."""
    output, rng = io.BytesIO(), np.random.default_rng(0)
    with av.open(output, "w", format="mpegts") as container:
        stream = container.add_stream("h264", 30, {"g": "1000", "sc_threshold": "0", "tune": "zerolatency"})
        stream.width = stream.height = 128
        for _ in range(frame_count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rng.integers(100, 200, (128, 128, 3), np.uint8))))
    return output.getvalue()


def test_a_stream_opens_from_its_first_keyframe():
    payload, finished = encode_stream(30), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(payload)
            finished.wait(5)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        camera = LiveCamera(SimpleNamespace(camera_source=f"http://127.0.0.1:{server.server_port}/", camera_max_age=2))
        image, _ = camera.newest()
        finished.set()
        camera.close()
    assert abs(image.mean() - 150) < 10
