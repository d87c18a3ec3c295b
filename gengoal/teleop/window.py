"""The live view, which also takes the keyboard."""

import numpy as np
import pygame

from gengoal.errors import InputError
from gengoal.teleop.controls import CONTROLS, Wish

_WIDTH, _HEIGHT, _LINE = 640, 480, 22
_UNSEEN_DRIVERS = ("offscreen", "dummy")


class Window:
    def __init__(self, control: str, softens: bool) -> None:
        try:
            pygame.display.init()
            pygame.font.init()
            if pygame.display.get_driver() in _UNSEEN_DRIVERS:
                raise pygame.error("there is no display")
            self._controls = [CONTROLS[name]() for name in dict.fromkeys(["keyboard", control])]
            keys = "Tab softens, " * softens + "Enter keeps the episode, Backspace discards it, Esc quits"
            self._help = [self._controls[-1].help, keys]
            pygame.display.set_caption("gengoal")
            self._screen = pygame.display.set_mode((_WIDTH, _HEIGHT + 3 * _LINE + 8))
        except BaseException as error:
            self.close()
            if isinstance(error, pygame.error):
                raise InputError(f"teleoperation needs a window, but {error}; over ssh, connect with -X") from error
            raise
        self._font = pygame.font.Font(None, _LINE)

    def poll(self) -> Wish:
        events = pygame.event.get()
        wishes = [control.poll(events) for control in self._controls]
        direction = np.sum([wish.direction for wish in wishes], 0)
        return Wish(direction / max(np.linalg.norm(direction), 1), [name for wish in wishes for name in wish.pressed])

    def show(self, image: np.ndarray, status: str) -> None:
        picture = pygame.surfarray.make_surface(image.swapaxes(0, 1))
        frame = picture.get_rect().fit(pygame.Rect(0, 0, _WIDTH, _HEIGHT))
        self._screen.fill("black")
        self._screen.blit(pygame.transform.smoothscale(picture, frame.size), frame)
        for row, line in enumerate([status, *self._help]):
            self._screen.blit(
                self._font.render(line, True, "grey" if row else "yellow"), (6, _HEIGHT + 6 + row * _LINE)
            )
        pygame.display.flip()

    def close(self) -> None:
        pygame.quit()
