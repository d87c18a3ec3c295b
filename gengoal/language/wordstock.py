"""The words of the data's instructions, to draw from at random, and the clauses that training sentences are made of."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from gengoal.language import phrases
from gengoal.language.names import Piece
from gengoal.language.reader import FINE
from gengoal.templates import fill

T = TypeVar("T")


@dataclass
class Clause:
    pieces: list[Piece]
    example: int | None = None
    """The one whose moves it asks for."""
    subject: int | None = None
    exchanged: tuple[int, int] = (0, 0)
    """Two slots that have changed places, in the words and so in the moves."""
    named: frozenset[int] = frozenset()
    """The slots that it names, as it was before any gave way to a pronoun."""
    earlier: bool = False
    joint: list[Piece] = field(default_factory=list)
    """The words that lead into it."""

    @property
    def slots(self) -> list[int]:
        return [piece.slot for piece in self.pieces if piece.slot is not None]

    def find(self, slot: int | None) -> int | None:
        return next((i for i, piece in enumerate(self.pieces) if slot is not None and piece.slot == slot), None)


def spell(clauses: Sequence[Clause]) -> tuple[str, np.ndarray]:
    """The text, and for each of its characters (tag, number of its clause)."""
    text, marks = "", list[tuple[int, int]]()
    for number, clause in enumerate(clauses):
        for piece in clause.joint + clause.pieces:
            text += piece.text + " "
            marks += [(piece.tag, number)] * (len(piece.text) + 1)
    return text, np.array(marks)


class Wordstock:
    def __init__(
        self, examples: Sequence[list[Piece]], leads: Sequence[Sequence[int]], rng: np.random.Generator
    ) -> None:
        """`leads` are the slots that each example moved, in order."""
        self.examples, self.leads, self.rng = examples, leads, rng
        self.names, self.mentions = defaultdict[int, list[Piece]](list), defaultdict[int, list[int]](list)
        for index, pieces in enumerate(examples):
            for piece in pieces:
                if piece.slot is not None:
                    self.names[piece.slot].append(piece)
                    self.mentions[piece.slot].append(index)
        self.nouns = [piece for pieces in examples for piece in pieces if piece.noun] or [Piece("it")]
        self.verbs = {pieces[0].text for pieces in examples if pieces[0].text.isalpha() and pieces[0].text != "i"}
        uses = {(pieces[0].text, pieces[2].text) for pieces in examples if len(pieces) > 2}
        self.light_verbs = {verb for verb, count in Counter(verb for verb, _ in uses).items() if count > 3}
        """They go with many destinations, and so say little."""

    def odds(self, chance: float) -> bool:
        return bool(self.rng.random() < chance)

    def any(self, options: Sequence[T]) -> T:
        return options[int(self.rng.integers(len(options)))]

    def words(self, template: str, tag: int = FINE, **named: str) -> list[Piece]:
        return [Piece(fill(template, self.rng, **named), tag=tag)]

    def name(self, slot: int) -> Piece:
        name = self.any(self.names[slot])
        return replace(name, text=f"the {fill(phrases.MODIFIERS, self.rng)} {name.name}") if self.odds(0.04) else name
