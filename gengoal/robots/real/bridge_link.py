"""The Bridge robot server's wire: pickled dicts in lz4 frames over ZMQ's request and reply.

Anyone on the network could answer, so a reply is read as plain data and runs no code.
"""

import io
import pickle
from typing import Any

import lz4.frame
import numpy as np
import zmq

from gengoal.data.pickles import load_plain
from gengoal.errors import RobotFault

MAX_REPLY_BYTES = 2**25


class Array:
    """It unpickles as an array in the server's numpy 1, which cannot read numpy 2's own pickles."""

    def __init__(self, values: np.ndarray) -> None:
        self._values = values.tolist()

    def __reduce__(self) -> tuple[Any, ...]:
        return np.array, (self._values,)


def _decode(message: bytes) -> dict[str, Any]:
    try:
        frame = lz4.frame.LZ4FrameDecompressor()
        data = frame.decompress(message, MAX_REPLY_BYTES)
        if not frame.eof:
            raise ValueError(f"it is cut short, or over {MAX_REPLY_BYTES >> 20} MB")
        return dict(load_plain(io.BytesIO(data)))
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise RobotFault(f"the robot server's reply was refused: {error}") from error


class Link:
    def __init__(self, address: str, port: int) -> None:
        self.name, self._context = f"{address}:{port}", zmq.Context()
        self._socket: zmq.Socket[bytes] | None = None

    def ask(self, request: dict[str, Any], seconds: float) -> dict[str, Any]:
        """It is sent once at most. The server may carry out a request that it does not answer in time."""
        what = request.get("key", request["type"])
        if not self._socket:
            self._socket = self._context.socket(zmq.REQ)
            # Nothing may wait in a queue for a server that comes back later.
            self._socket.linger, self._socket.immediate, self._socket.maxmsgsize = 0, 1, MAX_REPLY_BYTES
            self._socket.connect(f"tcp://{self.name}")
        socket, self._socket = self._socket, None
        try:
            if not socket.poll(round(1000 * seconds), zmq.POLLOUT):
                raise RobotFault(f"no link to the robot server at {self.name}", recoverable=True)
            socket.send(lz4.frame.compress(pickle.dumps(request, 4)), zmq.DONTWAIT)
            if not socket.poll(round(1000 * seconds)):
                causes = "the link is lost, or the server is restarting after an overload"
                raise RobotFault(f"{what} timed out after {seconds:g} s and was not sent again: {causes}", True)
            reply, self._socket = socket.recv(), socket
        except zmq.ZMQError as error:
            raise RobotFault(f"lost the link to the robot server at {self.name}: {error}", recoverable=True) from error
        finally:
            if not self._socket:
                socket.close()
        return _decode(reply)

    def close(self) -> None:
        self._context.destroy(0)
