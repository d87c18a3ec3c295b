"""A server that speaks the protocol of BridgeData's robot server, with its habits, in front of the bench's WidowX."""

import io
import pickle
import time

import lz4.frame
import numpy as np
import zmq
from scipy.spatial.transform import Rotation

from gengoal.robots.sim.body import TICK
from rigs import HOST
from rigs.bench import SIDE, Bench, jpeg
from rigs.clock import SimulatedClock

_LARGEST = np.array([0.05, 0.05, 0.05, 0.25, 0.25, 0.25])
_COMPILE_SECONDS = 1.1
_RESIZE_SECONDS = 0.054
"""What a small `image_size` adds to each look at the camera."""
_DOWN = Rotation.from_rotvec([0, np.pi / 2, 0])


class _Numpy1(pickle.Unpickler):
    def find_class(self, module, name):
        assert (module, name) == ("numpy", "array"), f"the server's numpy 1 could not load {module}.{name}"
        return np.array


class Rig(Bench):
    def __init__(self, clock):
        super().__init__("sim-widowx", clock)
        self._socket = zmq.Context().socket(zmq.REP)
        self._port = self._socket.bind_to_random_port(f"tcp://{HOST}")
        self._reply, self._compiled = None, True
        self.stage()

    def settings(self):
        return {"arm": "widowx-250s", "port": self._port} | self.workspace()

    def stage(self, task="move-mushroom", seed=0, index=0, latency=0.0):
        """`latency` is what a look at the camera takes, which the server also does after each step."""
        goal = self.set_up(task, seed, index)
        self._settings = self._target = self._frozen = self._forged = None
        self._turn, self._latency, self._delays, self._limp, self._log = Rotation.identity(), latency, {}, False, []
        self._gripper_controller_count, self._image_size = 0, 128
        self._glide(self.point, 1.0)
        return goal

    def _glide(self, goal, seconds):
        self._goal, self._left = goal, seconds

    def advance_physics(self):
        due = self.ticks_due()
        for index in range(due):
            share, self._left = 0 if self._limp else TICK / max(self._left, TICK), self._left - TICK
            self.follow(self.point + share * (self._goal - self.point))
            self.note(self.robot.position, self._clock - (due - 1 - index) * TICK)

    def tick(self):
        self.advance_physics()
        if self._reply and time.monotonic() >= self._reply[0]:
            self._socket.send(self._reply[1]())
            self._reply = None
        elif self._reply:
            time.sleep(0.001)
        elif self._socket.poll(4):
            self.advance_physics()
            self._handle_request(_Numpy1(io.BytesIO(lz4.frame.decompress(self._socket.recv()))).load())

    def _handle_request(self, request):
        name, payload = request.get("key", request["type"]), request.get("payload", {})
        self._log.append({"time": self.clock.get_time(), "name": name, "hand": self.robot.position} | payload)
        if name == "step_action" and not self._compiled:
            self._delays[name], self._compiled = _COMPILE_SECONDS, True
        (seconds, answer), delay = self._answer(name, payload), self._delays.pop(name, 0)
        if isinstance(self.clock, SimulatedClock):  # A delay also takes real time, since the client's timeouts do.
            self.clock.sleep(seconds + delay)
            seconds = 0
        self._reply = time.monotonic() + seconds + delay, lambda: self._forged or _pack(answer())

    def _get_camera_latency(self):
        return self._latency + _RESIZE_SECONDS * (self._image_size < 64)

    def _answer(self, name, payload):
        """How long it takes, and what then makes the reply."""
        if name == "hash":
            return 0, lambda: {"success": True, "payload": '{"action_keys":["init","move","step_action"]}'}
        if name == "obs":
            seen = self._observation()
            return self._get_camera_latency(), lambda: seen
        if name != "init" and not self._settings:
            return 0, lambda: {"status": 3}
        return getattr(self, f"_{name}")(**payload), lambda: self._finish(name)

    def _finish(self, name):
        if name == "move":
            self._target = self.robot.position
        return {"status": 1}

    def _observation(self):
        if not self._settings:
            noise = np.zeros((480, 640, 3), np.uint8)
            return {"image": noise, "state": {}, "full_image": noise}
        state = np.array([*self.robot.position, *self._turn.as_euler("xyz"), (self.robot.opening / 2 - 0.01) / 0.025])
        picture = self._frozen or jpeg(self.robot.render(SIDE)[..., ::-1])  # OpenCV takes RGB for BGR.
        return {"image": np.zeros((1, 768), np.float32), "state": state, "full_image": picture}

    def _init(self, env_params, image_size):
        """New parameters rebuild the environment, and the old gripper controller goes on publishing "open"."""
        if env_params == self._settings:
            self._glide(np.array(env_params["start_state"][:3]), 1.5)
        else:
            self._gripper_controller_count += 1
            if not env_params.get("start_at_current_pos"):
                self._glide(np.array([0.27, -0.03, 0.19]), 3)
        self._settings, self._image_size, self._target, self.open = env_params, image_size, None, True
        return 0

    def _move(self, pose, duration, blocking):
        self._glide(pose[:3, 3], duration)
        self._turn, self._duration = Rotation.from_matrix(pose[:3, :3]) * _DOWN.inv(), duration
        return duration * blocking + 0.2

    def _step_action(self, action, blocking):
        assert self._target is not None, "the server has no target to add to before a move or a reset"
        delta, (low, high) = action[:6].clip(-_LARGEST, _LARGEST), self._settings["override_workspace_boundaries"]
        self._target = (self._target + delta[:3]).clip(low[:3], high[:3])
        self.open = action[6] > 0.5 or self._gripper_controller_count > 1
        self._turn = Rotation.from_euler("xyz", delta[3:]) * self._turn
        self._log[-1]["target"] = self._target
        self._glide(self._target, self._duration)
        return self._get_camera_latency()

    def _reboot_motor(self, joint_name):
        return 0

    def requests(self):
        return self._log

    def initialise_externally(self, low, high):
        """As another program would, with its own workspace."""
        self._init({"override_workspace_boundaries": [low, high], "start_at_current_pos": True}, 256)

    def restart_after_overload(self):
        settings, self._settings = self._settings, None
        self._init(settings, self._image_size)

    def clear_compilation_cache(self):
        """The next step compiles the inverse kinematics."""
        self._compiled = False

    def delay(self, name, seconds):
        """The next such request is carried out, and answered late."""
        self._delays[name] = seconds

    def camera(self, state):
        self._frozen = self._observation()["full_image"] if state == "repeating" else None

    def shut_down_servo(self, disabled=True):
        """The arm no longer follows, and the server goes on reporting success."""
        self._limp = disabled

    def turn(self, euler):
        self._turn = Rotation.from_euler("xyz", euler)

    def forge(self, reply):
        self._forged = reply


def _pack(reply):
    return lz4.frame.compress(pickle.dumps(reply, 3).replace(b"numpy._core", b"numpy.core"))
