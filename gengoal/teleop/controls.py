"""Keyboard, gamepad and SpaceMouse. Each gives a direction only for as long as it is being held."""

import time
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pygame
from pygame._sdl2 import controller

from gengoal.errors import InputError, MissingLibraryError, require_extra

GRIP, SOFTEN, KEEP, DISCARD, QUIT = "grip", "soften", "keep", "discard", "quit"
_DEAD_ZONE, _SLOW = 0.15, 0.25
_SILENT_SECONDS = 0.2
_MAX_REPORTS = 256


@dataclass
class Wish:
    direction: np.ndarray = field(default_factory=lambda: np.zeros(3))
    """To the right, away from the camera, and up, each from -1 to 1."""
    pressed: list[str] = field(default_factory=list)


class Control(Protocol):
    help: str

    def poll(self, events: list[pygame.event.Event]) -> Wish: ...


def _beyond_dead_zone(axes: Any) -> np.ndarray:
    axes = np.clip(axes, -1, 1)
    return np.sign(axes) * np.maximum(np.abs(axes) - _DEAD_ZONE, 0) / (1 - _DEAD_ZONE)


_KEYS = {
    pygame.K_SPACE: GRIP,
    pygame.K_TAB: SOFTEN,
    pygame.K_RETURN: KEEP,
    pygame.K_KP_ENTER: KEEP,
    pygame.K_BACKSPACE: DISCARD,
    pygame.K_ESCAPE: QUIT,
}
_AXES = ((pygame.K_RIGHT, pygame.K_LEFT), (pygame.K_UP, pygame.K_DOWN), (pygame.K_w, pygame.K_s))


class Keyboard:
    """SDL lets go of every key when the window loses the focus."""

    help = "Arrows move, W and S raise and lower, Shift is slow, Space grips"

    def poll(self, events: list[pygame.event.Event]) -> Wish:
        held, struck = pygame.key.get_pressed(), [event.key for event in events if event.type == pygame.KEYDOWN]
        # A tap between two polls counts for one step.
        direction = np.array([int(held[a] or a in struck) - int(held[b] or b in struck) for a, b in _AXES], float)
        pressed = [_KEYS[key] for key in struck if key in _KEYS] + [QUIT for e in events if e.type == pygame.QUIT]
        return Wish(direction * (_SLOW if pygame.key.get_mods() & pygame.KMOD_SHIFT else 1), pressed)


_BUTTONS = {
    pygame.CONTROLLER_BUTTON_A: GRIP,
    pygame.CONTROLLER_BUTTON_X: SOFTEN,
    pygame.CONTROLLER_BUTTON_START: KEEP,
    pygame.CONTROLLER_BUTTON_BACK: DISCARD,
}
_STICKS = (pygame.CONTROLLER_AXIS_LEFTX, pygame.CONTROLLER_AXIS_LEFTY, pygame.CONTROLLER_AXIS_RIGHTY)


class Gamepad:
    """A stick that drifts must not move the arm, so the sticks count only under the left bumper."""

    help = "Hold LB: the left stick moves, the right raises. A grips, Start keeps, Back discards"

    def __init__(self) -> None:
        controller.init()
        if not (found := [index for index in range(controller.get_count()) if controller.is_controller(index)]):
            raise InputError("no gamepad is connected; plug one in, or use --teleop keyboard")
        self._pad = controller.Controller(found[0])

    def poll(self, events: list[pygame.event.Event]) -> Wish:
        if not self._pad.attached():
            raise InputError("the gamepad was unplugged")
        held = self._pad.get_button(pygame.CONTROLLER_BUTTON_LEFTSHOULDER)
        axes = np.array([self._pad.get_axis(axis) for axis in _STICKS]) / 32767 * (1, -1, -1) * held
        buttons = [event.button for event in events if event.type == pygame.CONTROLLERBUTTONDOWN]
        return Wish(_beyond_dead_zone(axes), [_BUTTONS[button] for button in buttons if button in _BUTTONS])


class SpaceMouse:
    """It reports many times a second while it is pushed, and its library repeats the last report for ever."""

    help = "Push the cap to move. The left button, 1 or Space grips; the right button or 2 softens"

    def __init__(self) -> None:
        require_extra("teleop", "a SpaceMouse", "pyspacemouse")
        import pyspacemouse

        try:
            self._mouse = pyspacemouse.open(axis_convention=pyspacemouse.AxisConvention.HID_Z_UP)
        except Exception as error:  # Its HID library has errors of its own.
            if "HID API" in str(error):
                raise MissingLibraryError(
                    "a SpaceMouse needs hidapi; run: sudo apt-get install libhidapi-dev"
                ) from error
            raise InputError(f"cannot open a SpaceMouse: {error}") from error
        self._stamp, self._heard, self._down = -1.0, -np.inf, (False, False)

    def poll(self, events: list[pygame.event.Event]) -> Wish:
        pressed = []
        for _ in range(_MAX_REPORTS):  # Each read takes one report from a queue.
            try:
                state = self._mouse.read()
            except Exception as error:
                raise InputError(f"the SpaceMouse was unplugged: {error}") from error
            if state.t == self._stamp:
                break
            held = {name for name, value in zip(self._mouse.info.button_names, state.buttons, strict=False) if value}
            down = bool(held & {"LEFT", "BTN_1"}), bool(held & {"RIGHT", "BTN_2"})
            pressed += [name for name, now, was in zip((GRIP, SOFTEN), down, self._down, strict=True) if now > was]
            self._stamp, self._heard, self._down = state.t, time.monotonic(), down
        live = time.monotonic() - self._heard < _SILENT_SECONDS
        return Wish(_beyond_dead_zone([state.x, state.y, state.z]) * live, pressed)


CONTROLS: dict[str, type[Control]] = {"keyboard": Keyboard, "gamepad": Gamepad, "spacemouse": SpaceMouse}
