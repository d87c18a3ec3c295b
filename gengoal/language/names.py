"""Which noun phrases name which slot, from which object moved in the episodes that began with them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations

from gengoal.language.phrases import ARTICLES, FUNCTION_WORDS
from gengoal.language.reader import FINE

_WORD = re.compile(r"->|[\w'-]+|[^\w\s]")
_PURITY, _MENTIONS = 0.6, 3


@dataclass(frozen=True)
class Piece:
    """A noun phrase, or one other word."""

    text: str
    noun: bool = False
    slot: int | None = None
    tag: int = FINE

    @property
    def name(self) -> str:
        first, _, rest = self.text.partition(" ")
        return rest if first in ARTICLES else self.text


def pieces_of(text: str) -> list[Piece]:
    """A noun phrase follows an article or, in a text that has none, anything but the start of a clause."""
    words, pieces = _WORD.findall(text), list[Piece]()
    terse = ARTICLES.isdisjoint(words)
    for word in words:
        last = pieces[-1] if pieces else Piece(",")
        if word in FUNCTION_WORDS or not word[0].isalnum() or word.endswith("ly"):
            pieces.append(Piece(word))
        elif last.noun or last.text in ARTICLES:
            pieces[-1] = Piece(f"{last.text} {word}", True)
        else:
            pieces.append(Piece(word, terse and last.text not in (",", "and", "then")))
    return pieces


def bind(texts: Sequence[str], leads: Sequence[Sequence[int]]) -> list[list[Piece]]:
    """Each text's pieces. A noun phrase gets the slot that mostly moved when it, or its last word, came first."""
    split, counts = list(map(pieces_of, texts)), defaultdict[str, Counter[int]](Counter)
    for pieces, moved in zip(split, leads, strict=True):
        if len(set(moved)) == 1 and (first := next((piece for piece in pieces if piece.noun), None)):
            for name in {first.name, first.name.split()[-1]}:
                counts[name][moved[0]] += 1
    likeliest = {name: tally.most_common(1)[0] for name, tally in counts.items()}
    slots = {name: k for name, (k, n) in likeliest.items() if n >= max(_PURITY * counts[name].total(), _MENTIONS)}

    # In "the blue block on the red block", the last word does not make them one.
    named = [{piece.name for piece in pieces if piece.noun} for pieces in split]
    rivals = {a for names in named for a, b in permutations(names, 2) if a.split()[-1] == b.split()[-1]}

    def bound(piece: Piece) -> Piece:
        by_head = None if piece.name in rivals else slots.get(piece.name.split()[-1])
        return replace(piece, slot=slots.get(piece.name, by_head))

    return [[bound(piece) if piece.noun else piece for piece in pieces] for pieces in split]
