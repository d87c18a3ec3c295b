"""Templated instructions for the bench's scripted demonstrations. Only `collect` reads them, and no learner."""

import re
from functools import cache

import numpy as np

from gengoal.robots.sim.errands import DIRECTIONS, Errand, errands_met
from gengoal.robots.sim.tasks import Trial
from gengoal.templates import fill, pattern

_THE = "the|the|the|the|the|the|the|that|this"
_NOUNS = {
    "can": "(|||||green|green|little|small green|tall) (can|can|can|can|tin|tin|tin can|soda can|cylinder|canister)",
    "pot": "(|||||blue|blue|big|small blue|little) (pot|pot|pot|pot|pan|pan|saucepan|saucepan|cooking pot|skillet)",
    "mushroom": "(|||||red|red|toy|little|small red|red toy) (mushroom|mushroom|mushroom|toadstool|fungus|shroom)",
    "drawer": "(|||||yellow|yellow|wooden) (drawer|drawer|drawer|drawer|drawer|cabinet drawer|desk drawer)",
}
_RARE_NOUNS = {
    "can": "green (thing|object|one)|(drink|food|beer) can",
    "pot": "blue (thing|object|one|bowl|container)|casserole|cooker|bowl",
    "mushroom": "red (thing|object|one|toy)|champignon|mushy|mush|(little|) toy",
    "drawer": "(||brown) (cabinet|cabinet|cupboard|dresser)",
}
_NAMES = {thing: f"({_THE}) ({f'{nouns}|' * 6}({_RARE_NOUNS[thing]}))" for thing, nouns in _NOUNS.items()}
_WORDS = {
    "put": "put|put|put|place|place|set|drop|move|stick|pop|leave|lay|position|deposit|chuck|bring|carry|transfer|get"
    "|take",
    "move": "move|move|move|move|shift|slide|push|nudge|scoot|bring|take|put|place|drag|carry|relocate|shove|get|set",
    "take": "take|take|take|get|lift|pull|fetch|grab|pick|fish|bring|move|pluck|scoop",
    "remove": "remove|remove|retrieve|extract|take|get|fetch|grab|unload|collect|withdraw|lift|pick up",
    "hold": "(pick up|grab|take|lift|get|grasp|fetch) {it} (||||||||off the table|from the table) (and|and|and then"
    "|, then|,)|pick {it} up and",
    "in": "in|in|in|into|into|inside|inside of|back in|back into|down in",
    "onto": "(on|on|onto|down on|back on|somewhere on) the (table|table|table|tabletop|desk|counter|bench|surface)",
    "bit": "|||||a bit|a little|slightly|over|further|a little bit|more",
    "viewer": "me|me|us|the camera|the camera|the viewer|the near edge|the front of the table|the front edge",
    "robot": "the robot|the robot|you|yourself|the arm|your base|the robot arm|the back of the table|the far side",
    "towards": "towards|toward|closer to|nearer to|nearer",
    "front": "in front of|in front of|right in front of|back in front of|directly in front of|just in front of",
    "aside": "away|away|away|aside|out of the way|out of the way|elsewhere|somewhere else|to another spot"
    "|to a different place|to the side|off to one side|to some other part of the table|anywhere else"
    "|to a free spot|to a new (place|spot|position|location)|to new (places|spots)|wherever you like"
    "|some other place|somewhere|anywhere (|you want)|a bit|(elsewhere|somewhere else) on the table",
    "near": "next to|next to|beside|near|by|close to|alongside|right next to|over by|up against|adjacent to",
    "want": "I want|I need|I'd like|I would like|let's have|make sure you get",
}


def _going(where: str) -> str:
    """All the ways to send a thing somewhere."""
    return "|".join(
        [
            *[f"{{move}} {{it}} ({where})"] * 7,
            f"{{hold}} {{move}} it ({where})",
            f"{{want}} {{it}} (moved|brought|put|) ({where})",
            f"{{it}} (goes|should go|needs to go|must be moved) ({where})",
        ]
    )


def _sideways(side: str) -> str:
    return _going(
        f"{{bit}} ({side}|{side}|to the {side}|to the {side}|towards the {side}|{side}wards|{side}ward)"
        f"|(to|on) the {side} (side|hand side|side of the table|)"
    )


_TEMPLATES = {
    "open": "(open|open|open|open|reopen) {it}|open {it}|open {it}|open up {it}|open {it} (up|all the way|fully|wide"
    "|again)|(pull|slide|draw|tug|yank|drag|get) {it} (open|open|out)|(pull|slide|draw|tug) (open|out) {it}"
    "|({want}|leave) {it} (open|opened)|pull (on|) the (orange|) handle (of|on|to open) {it}|pull {it}|(grab"
    "|take) the (orange|) handle and (pull {it} (open|out)|open {it})|(pull|slide|tug) {it} (until|so that"
    "|so) it (is open|opens)|{it} (should|must|needs to) be (open|opened)|give {it} a (pull|tug)|make {it} open"
    "|(bring|move|pull|set) {it} to (its|the) (fully|) open position|(extend|pop open) {it}|pull {it} towards (me"
    "|the camera) to open it",
    "shut": "(close|shut) {it}|(close|shut) {it}|close {it}|(close|shut) up {it}|(close|shut) {it} (up|all the way"
    "|fully|again|back up|tight|completely)|(push|slide|press|shove|nudge|slam|get) {it} (shut|closed|closed"
    "|back in|in)|(push|slide) (in|shut|closed) {it}|({want}|leave) {it} (shut|closed)|(seal|push) {it}|(push"
    "|slide) {it} (until|so that|so) (it is|it's) (shut|closed)|{it} (should|must|needs to) be (shut|closed)"
    "|make sure {it} is (shut|closed)|make {it} (shut|closed)|(return|move|push|set) {it} to (its|the) (closed"
    "|shut) position|push {it} (all the way|back) in",
    "into": "{put} {it} {in} {other}|{put} {it} {in} {other}|{put} {it} {in} {other}|{put} {it} {in} {other}|(store"
    "|stash|stow|tuck|insert|toss|throw|load|hide|keep|lower|slip|plop|dump) {it} {in} {other}"
    "|{hold} {put} it {in} {other}|(add|move|transfer|bring|return|take|carry) {it} to {other}|({want} {it} (|"
    "|placed|put)|{it} (goes|should go|belongs|needs to go|should be|must go|)) {in} {other}|{special}|{it} (->"
    "|to) {other}",
    "out": "{take} {it} (out of|out of|out from|from|from inside) {other} (||||||(and|and|, then) {put} it {onto})"
    "|{take} {it} out of {other}|{remove} {it} from {other} (|||||and {put} it ({onto}|down))"
    "|(take|get|pull|lift) (out {it}|{it} out|{it} back out) (||again|from {other})"
    "|(remove|retrieve) {it}|{put} {it} (||from {other}) {onto}|{want} {it} out of {other}|empty {other}",
    "block": "{put} {it} {front} {drawer}|(stand|park|put|place) {it} {front} {drawer}"
    "|{hold} {put} it {front} {drawer}|(block|block|obstruct|barricade|block off|jam) {drawer} (with|using) {it}"
    "|use {it} to block {drawer}|block {drawer} (|again)|{put} {it} (so that it blocks|so it blocks|in the way of"
    "|to block|before) {drawer}|{put} {it} in the drawer's way|{put} {it} {front} {drawer} (to block it"
    "|so it (can't|cannot) open)|({want} {it}|{it} (goes|should stand|should go|)) {front} {drawer}",
    "unblock": "{move} {it} (away from|away from|from in front of|out of the way of|clear of|out from in front of"
    "|away from the front of|off) {drawer}|(remove|clear) {it} (from in front of|from the front of"
    "|blocking) {drawer}|(unblock|free|free up|clear the way to|clear the space in front of"
    "|clear the front of) {drawer}|{want} {drawer} (unblocked|cleared)|(get|move"
    "|take) {it} out of the drawer's way|(unblock|free) {drawer} by (moving|removing) {it}|{move} {it} (that is"
    "|that's|which is) (blocking|obstructing|in front of) {drawer}|{move} {it} (so that"
    "|so) (it stops blocking {drawer}|{drawer} can open|it no longer blocks {drawer})",
    "away": _going("{aside}")
    + "|(move|move|shift|relocate|reposition|displace) {it}|(put|clear|move) (away {it}|{it} away)|find (new|a new"
    "|another|a different) (spot|place|home|places|spots) for {it}|change the (position|place) of {it}",
    "left": _sideways("left"),
    "right": _sideways("right"),
    "nearer": _going("{bit} {towards} {viewer}|{bit} {towards} {viewer}|{bit} (closer|nearer)|away from the robot")
    + "|(pull|bring) {it} ({towards} {viewer}|closer|this way (|, towards me)|forward|forward towards me)",
    "farther": _going(
        "{bit} {towards} {robot}|(away|further away|farther away|further|farther) from (me|us|the camera)"
        "|away from (me|the camera)|({bit} back|further back|farther back|backwards|to the back|back {towards} {robot})"
    ),
    "beside": _going("{near} {other}|{near} {other}|{near} {other}|(closer to|towards|over to) {other}")
    + "|(put|place|set|stand|park) {it} {near} {other}|{it} (goes|should be|should go|) {near} {other}",
    "apart": _going("(away|away|further away|farther away|further|farther|far|apart|well away) from {other}")
    + "|(separate|distance) {it} from {other}|move {it} so (that|) it is (not so (near|close to)|further from) {other}",
}
_TRANSFER = "(move|transfer|take|bring|carry|put) {it} (from|out of) {origin} (to|into|over to) {other}"
_SPECIAL = {"drawer": "(put|tidy|stow|pack) {it} away (|{in} {other})", "pot": "fill {other} with {it}"}
_OFTEN = {"away": 0.6, "out": 2, "unblock": 1.5} | dict.fromkeys(DIRECTIONS, 1.5)
_WORDINGS, _MARGIN = 12, 0.006


def _named(errand: Errand, origin: str) -> dict[str, str]:
    things = {"it": errand.thing, "other": errand.other, "drawer": "drawer", "origin": origin}
    names = {role: _NAMES.get(thing, "") for role, thing in things.items()}
    return names | _WORDS | {"special": _SPECIAL.get(errand.other, "")}


def could_word(errand: Errand, text: str) -> bool:
    return any(each.fullmatch(text.replace(" ", "")) for each in _patterns(errand))


@cache
def _patterns(errand: Errand) -> list[re.Pattern[str]]:
    transfers = [pattern(_TRANSFER, **_named(errand, origin)) for origin in _SPECIAL if errand.verb == "into"]
    return [pattern(_TEMPLATES[errand.verb], **_named(errand, "")), *transfers]


def word(errand: Errand, rng: np.random.Generator, origin: str = "table") -> str:
    """`origin` is the place that the thing starts in."""
    transfer = errand.verb == "into" and origin in _NAMES and rng.random() < 0.3
    text = fill(_TRANSFER if transfer else _TEMPLATES[errand.verb], rng, **_named(errand, origin))
    # To put the mushroom away is to store it.
    stores = errand == Errand("away", "mushroom") and text.startswith("put") and "away" in text
    return word(errand, rng) if stores else text


def describe(trial: Trial, rng: np.random.Generator) -> list[str]:
    """True instructions for a trial of one move. There are none if that is too slight to ask for."""
    thing = trial.moves[0][0]
    origin = "table" if thing == "drawer" else trial.start.place_of(thing)
    if not (errands := errands_met(thing, trial.start, trial.goal)):
        return []
    # Near and far are said only of clear cases, where there is any.
    errands = [
        e for e in errands if e.verb not in ("beside", "apart") or e.is_met(trial.start, trial.goal, -_MARGIN)
    ] or errands
    odds = np.array([_OFTEN.get(errand.verb, 1.0) for errand in errands])
    return [word(errands[index], rng, origin) for index in rng.choice(len(errands), _WORDINGS, p=odds / odds.sum())]
