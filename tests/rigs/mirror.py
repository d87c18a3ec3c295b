"""For a simulator with no scene: the bench's arm follows its hand, and is served as an MJPEG camera."""

import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from rigs import HOST
from rigs.bench import SIDE, Bench, jpeg

_FRAME_SECONDS = 1 / 30


class Webcam:
    """Its `state` is live, silent, repeating (its last frame) or unplugged."""

    def __init__(self):
        self.state, self._frame, self._news = "live", b"", threading.Condition()
        webcam = self

        class Handler(BaseHTTPRequestHandler):
            disable_nagle_algorithm = True

            def do_GET(self):
                self.send_response(200)
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
                self.end_headers()
                with suppress(OSError):
                    while webcam.state != "unplugged":
                        with webcam._news:
                            fresh, frame = webcam._news.wait(0.05), webcam._frame
                        if fresh:
                            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(frame)}\r\n\r\n"
                            self.wfile.write(head.encode() + frame + b"\r\n")

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer((HOST, 0), Handler)
        self.url = f"http://{HOST}:{self.server.server_port}/stream"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def show(self, draw):
        if self.state in ("live", "repeating"):
            frame = jpeg(draw()) if self.state == "live" else self._frame
            with self._news:
                self._frame = frame
                self._news.notify_all()


class Mirror(Bench):
    """Objects move as the mirrored hand takes them, but do not push back on the simulator's."""

    def __init__(self, twin, clock):
        super().__init__(twin, clock)
        self.webcam, self._shown = Webcam(), 0.0

    def stage(self, task="move-mushroom", seed=0, index=0):
        goal = self.set_up(task, seed, index)
        self.webcam.state, self.point = "live", self.hand()
        self.robot.reset(self.staged.trial.start, self.point + self.base)
        return goal

    def advance_physics(self):
        if due := self.ticks_due():
            hand = self.hand()
            for left in range(due, 0, -1):
                self.follow(self.point + (hand - self.point) / left)
            self.note(hand)

    def reflect(self):
        self.advance_physics()
        if time.monotonic() - self._shown > _FRAME_SECONDS:
            self._shown = time.monotonic()
            self.webcam.show(lambda: self.robot.render(SIDE))

    def camera(self, state):
        self.webcam.state = state
