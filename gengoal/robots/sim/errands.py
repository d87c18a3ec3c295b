"""What an instruction on the bench can mean, in terms of simulator state. For labelling scripts and for scoring."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from gengoal.robots.sim.bench import DRAWER_TRAVEL
from gengoal.robots.sim.layouts import DRAWER_TOLERANCE, Layout

DIRECTIONS = {"left": (0, -1), "right": (0, 1), "nearer": (1, 0), "farther": (-1, 0)}
"""As the camera sees them."""
_FAR, _BESIDE, _POT_RADIUS = 0.05, 0.1, 0.02


@dataclass(frozen=True)
class Errand:
    verb: str
    thing: str
    other: str = ""

    def is_met(self, before: Layout, after: Layout, slack: float = 0.0) -> bool:
        """`slack` is the metres by which a distance may fall short."""
        if self.thing == "drawer":
            return abs(after.drawer - DRAWER_TRAVEL * (self.verb == "open")) <= DRAWER_TOLERANCE
        origin, place = before.place_of(self.thing), after.place_of(self.thing)
        if self.verb in ("into", "block"):
            return place == (self.other if self.verb == "into" else "front")
        if place != "table":
            return False
        if self.verb in ("out", "unblock"):
            return origin == (self.other if self.verb == "out" else "front")
        shift = (after.objects[self.thing] - before.objects[self.thing])[:2]
        if self.verb == "away":
            return bool(np.linalg.norm(shift) >= _FAR - slack)
        if self.verb in DIRECTIONS:
            return bool(shift @ DIRECTIONS[self.verb] >= max(_FAR, 0.75 * np.linalg.norm(shift)) - slack)
        was, now = (np.linalg.norm((at.objects[self.thing] - at.objects[self.other])[:2]) for at in (before, after))
        if self.verb == "apart":
            return bool(now >= was + _FAR - 0.01 - slack)
        return bool(now <= min(_BESIDE + _POT_RADIUS * ("pot" in (self.thing, self.other)), was - 0.02) + slack)


def errands_met(thing: str, before: Layout, after: Layout) -> list[Errand]:
    """All that one move of `thing` can be said to do."""
    if thing == "drawer":
        known = [Errand("open", thing), Errand("shut", thing)]
    else:
        known = [Errand(verb, thing) for verb in ("block", "unblock", "away", *DIRECTIONS)]
        known += [Errand(verb, thing, other) for verb, other in product(("into", "out"), ("pot", "drawer"))]
        others = [name for name in before.objects if name != thing and before.place_of(name) == "table"]
        known += [Errand(verb, thing, other) for verb, other in product(("beside", "apart"), others)]
    return [errand for errand in known if errand.is_met(before, after)]
