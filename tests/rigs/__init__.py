"""Stand-ins for the real arms, each in a process of its own and on the loopback address only.

Each speaks its arm's protocol, shows gengoal's bench to the camera, and takes injected faults.
"""

import multiprocessing
import os
import signal
from importlib import import_module

from gengoal.clock import Clock
from rigs.clock import SimulatedClock

HOST = "127.0.0.1"


def _serve(kind, pipe, parent, clock):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    rig = import_module(f"rigs.{kind}").Rig(clock)
    pipe.send(rig.settings())
    while os.getppid() == parent:
        rig.tick()
        if pipe.poll():
            name, arguments = pipe.recv()
            rig.advance_physics()
            pipe.send(getattr(rig, name)(*arguments))


def _toml(value):
    return str(value).lower() if isinstance(value, bool) else repr(value)


class Rig:
    """`kind` is franka, trossen or bridge. Other attributes are the methods of that module's `Rig`.

    Only bridge can run in `simulated_time`, since the other arms' client libraries keep their own clocks.
    """

    def __init__(self, kind, simulated_time=False):
        context, self.kind = multiprocessing.get_context("spawn"), kind
        self.clock = SimulatedClock(context) if simulated_time else Clock()
        self._pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(kind, theirs, os.getpid(), self.clock), daemon=True)
        self.process.start()
        theirs.close()
        self._settings = self._answer()

    def _answer(self):
        assert self._pipe.poll(60), f"the {self.kind} rig does not answer"
        return self._pipe.recv()

    def __getattr__(self, name):
        def call(*arguments):
            self._pipe.send((name, arguments))
            return self._answer()

        return call

    def write(self, path, **changes):
        """Its robot file. `limits_max_speed` stands for `limits.max_speed`, and None drops a key."""
        tables = ("workspace", "camera", "actions", "limits", "unattended")
        dotted = {k.replace("_", ".", 1) if k.startswith(tables) else k: value for k, value in changes.items()}
        entries = ({"address": HOST} | self._settings | dotted).items()
        path.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in entries if value is not None))
        return path

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.join()
