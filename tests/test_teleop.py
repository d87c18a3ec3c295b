"""The keyboard is driven for real, on a virtual screen. The gamepad is SDL's virtual one, and the SpaceMouse a mock."""

import ctypes
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pygame
import pyspacemouse
import pytest
from driving import prepare
from PIL import ImageGrab
from rigs import Rig

import gengoal
from gengoal.teleop import controls

pytestmark = pytest.mark.realtime


@pytest.fixture(scope="module")
def display():
    screen = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "800x600x24"]
    with subprocess.Popen(screen, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


@contextmanager
def session(display, folder, *options):
    """Yields the process and xdotool, once the live view is up."""
    env = os.environ | {"DISPLAY": display, "SDL_VIDEODRIVER": "x11"}
    command = [sys.executable, "-m", "gengoal", "collect", "--out", folder, *map(str, options)]

    def keys(script):
        subprocess.run(["xdotool", *script.split()], env=env, check=True, timeout=60, stdout=subprocess.DEVNULL)

    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            for _ in range(600):
                if np.asarray(ImageGrab.grab(xdisplay=display)).mean() > 20 or process.poll() is not None:
                    break
                time.sleep(0.1)
            assert process.poll() is None, process.stdout.read()
            keys("search --onlyvisible --class .  windowfocus --sync sleep 0.3")
            yield process, keys
        finally:
            process.kill()


def test_the_keyboard_steers_keeps_and_discards_in_simulation(display, tmp_path):
    with session(display, tmp_path, "--robot", "sim-panda", "--episodes", 2, "--teleop") as (process, keys):
        keys("keydown Left sleep 0.4 keyup Left key BackSpace sleep 0.5")
        keys("keydown Down sleep 0.6 keyup Down sleep 2 key space sleep 0.9 key Return sleep 0.8")
        keys("keydown w sleep 0.3 keyup w key Escape")
        assert process.wait(30) == 0
        assert "1 teleoperated" in process.stdout.read()
    (episode,) = gengoal.load_episodes(tmp_path)
    travel = episode.proprio[-1] - episode.proprio[0]
    assert travel[0] > 0.03  # Down on the screen is towards the camera, which faces the arm.
    assert np.abs(travel[1:3]).max() < 0.005
    assert (episode.actions[0, 3], episode.actions[-1, 3], travel[3] < -0.05) == (1, 0, True)
    assert len(episode) < 28  # The two idle seconds are not in it.
    assert np.ptp(episode.images.astype(int), axis=0).max() > 50


def test_bridge_server_teleoperation_stops_with_the_input_and_marks_a_fault(display, tmp_path):
    with Rig("bridge") as rig:
        file, _ = prepare(rig, tmp_path, camera_azimuth=180)
        with session(display, tmp_path / "data", "--robot", file, "--episodes", 2) as (process, keys):
            keys("keydown Up sleep 0.7 keyup Up sleep 1.4")
            sent = sum("target" in request for request in rig.requests())
            keys("sleep 1.2 key Return sleep 0.6")
            assert sum("target" in request for request in rig.requests()) == sent
            keys("keydown Left sleep 0.7")
            rig.delay("step_action", 1.3)
            status = process.wait(30)
            keys("keyup Left")
            assert (status, "timed out" in process.stdout.read()) == (4, True)
    kept, faulty = gengoal.load_episodes(tmp_path / "data")
    assert (kept.fault, faulty.fault) == (False, True)
    assert kept.proprio[-1, 0] - kept.proprio[0, 0] > 0.04


def test_teleoperation_without_a_screen_is_refused(refused, monkeypatch, tmp_path):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert "window" in refused("collect", "--robot", "sim-panda", "--episodes", 1, "--out", "data", "--teleop")
    assert not (tmp_path / "data").exists()


def test_safety_a_gamepad_moves_only_under_its_bumper_and_while_plugged_in(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_JOYSTICK_ALLOW_BACKGROUND_EVENTS", "1")
    sdl = ctypes.CDLL(next(Path(pygame.__file__).parent.parent.glob("pygame_ce.libs/libSDL2-2*")))
    sdl.SDL_JoystickOpen.restype = ctypes.c_void_p
    pygame.display.init()
    try:
        controls.controller.init()
        index = sdl.SDL_JoystickAttachVirtual(1, 6, 15, 0)
        stick, pad = ctypes.c_void_p(sdl.SDL_JoystickOpen(index)), controls.Gamepad()
        sdl.SDL_JoystickSetVirtualAxis(stick, pygame.CONTROLLER_AXIS_LEFTY, -32768)
        sdl.SDL_JoystickSetVirtualAxis(stick, pygame.CONTROLLER_AXIS_LEFTX, 2000)
        assert not pad.poll(pygame.event.get()).direction.any()
        for button in (pygame.CONTROLLER_BUTTON_LEFTSHOULDER, pygame.CONTROLLER_BUTTON_A):
            sdl.SDL_JoystickSetVirtualButton(stick, button, 1)
        wish = pad.poll(pygame.event.get())
        assert (wish.direction.tolist(), wish.pressed) == ([0, 1, 0], [controls.GRIP])
        sdl.SDL_JoystickDetachVirtual(index)
        with pytest.raises(gengoal.InputError, match="unplugged"):
            pad.poll(pygame.event.get())
    finally:
        pygame.quit()


def open_spacemouse(monkeypatch, model, reports):
    info = pyspacemouse.get_device_specs()[model]
    hid = SimpleNamespace(open=lambda: None, set_nonblocking=lambda _: None, read=lambda _: reports and reports.pop(0))
    vars(hid).update(product_string="", manufacturer_string="", release_number=0, serial_number="")
    monkeypatch.setattr(pyspacemouse, "open", lambda **k: pyspacemouse.api._create_and_open_device(info, hid, **k))
    return controls.SpaceMouse()


def test_safety_a_spacemouse_that_falls_silent_moves_nothing(monkeypatch):
    reports = [bytes([1, 0, 0, 0, 0, 0, 0]), bytes([3, 1]), bytes([1, 94, 1, 0, 0, 0, 0])]
    mouse = open_spacemouse(monkeypatch, "SpaceNavigator", reports)
    wish = mouse.poll([])
    assert (wish.direction.tolist(), wish.pressed) == ([1, 0, 0], [controls.GRIP])
    time.sleep(0.25)
    assert not mouse.poll([]).direction.any()


@pytest.mark.parametrize(
    ("model", "report", "expected"),
    [
        ("SpaceMouseUSB", [1, 0, 0, 0, 0, 0, 0], []),
        ("SpaceMousePro", [3, 1, 0, 0, 0], []),
        ("SpaceMousePro", [3, 0, 0x10, 0, 0], [controls.GRIP]),
    ],
    ids=["no buttons", "MENU", "button 1"],
)
def test_spacemouse_buttons_are_read_by_name(monkeypatch, model, report, expected):
    assert open_spacemouse(monkeypatch, model, [bytes(report)]).poll([]).pressed == expected
