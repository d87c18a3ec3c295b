"""Clauses that should be refused, made from those that should not."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from gengoal.language import phrases
from gengoal.language.embedding import TextEncoder
from gengoal.language.names import Piece
from gengoal.language.reader import NO_TASK, UNKNOWN_THING
from gengoal.language.wordstock import Clause, Wordstock

_ALIKE, _COMPARED = 0.62, 300
_KEYS = list("abcdefghijklmnopqrstuvwxyzasdfghjkl0123      ")


def _unlike(encoder: TextEncoder, entries: str, used: Sequence[str], words: Collection[str]) -> list[str]:
    """The entries that the data neither has nor has a near synonym of."""
    fresh = [entry for entry in phrases.listed(entries) if entry.split()[0] not in words]
    common = [each for each, _ in Counter(used).most_common(_COMPARED)]
    likeness = (encoder.gist(fresh) @ encoder.gist(common).T).amax(1).tolist()
    return [entry for entry, near in zip(fresh, likeness, strict=True) if near < _ALIKE]


def _outline(pieces: Sequence[Piece]) -> str:
    """With # for the name of a slot, and @ for that of anything else."""
    return " ".join("#@"[piece.slot is None] if piece.noun else piece.text for piece in pieces)


class Spoiler:
    """Each way returns the new pieces, or none if it does not suit the clause."""

    def __init__(self, stock: Wordstock, encoder: TextEncoder) -> None:
        self.stock, examples = stock, stock.examples
        heads, words = [each.name.split()[-1] for each in stock.nouns], {p.text for pieces in examples for p in pieces}
        self._things = _unlike(encoder, phrases.THINGS, heads, set(heads))
        self._verbs = _unlike(encoder, phrases.OTHER_VERBS, [pieces[0].text for pieces in examples], words)
        outlines = "\n".join({f" {_outline(pieces)} \n" for pieces in examples})
        unbound = outlines.replace("@", "#")
        self._relations = [each for each in phrases.listed(phrases.RELATIONS) if f"# {each} #" not in outlines]
        self._grips = [each for each in phrases.listed(phrases.GRIPS) if f" {each} # \n" not in unbound]
        self._said = {k: {word for piece in names for word in piece.text.split()} for k, names in stock.names.items()}

    def spoil(self, clause: Clause, alone: bool) -> None:
        ways = [self._stranger] * 11 + [self._negated, self._other_deed, self._remark, self._chatter] * 3
        ways += [self._other_relation] * 3 + [self._turned_round, self._with_itself, self._keys]
        ways += [self._unfinished] * 3 * alone
        while not (pieces := self.stock.any(ways)(clause.pieces)):
            pass
        clause.pieces, clause.example = pieces, None

    def _no_task(self, template: str, **named: str) -> list[Piece]:
        it, other = (self.stock.any(self.stock.nouns).text for _ in range(2))
        return self.stock.words(template, NO_TASK, it=it, other=other, **named)

    def _stranger(self, pieces: list[Piece]) -> list[Piece]:
        """Another thing in one's place, or one like it of a colour that it is never said to have."""
        if not (nouns := [index for index, piece in enumerate(pieces) if piece.noun]) or not self._things:
            return []
        stock, noun = self.stock, pieces[at := self.stock.any(nouns)]
        head, colours = noun.name.split()[-1], phrases.COLOURS.split("|")
        unsaid = [colour for colour in colours if noun.slot is None or colour not in self._said[noun.slot]]
        if (
            0 < len(unsaid) < len(colours)
            and sum(head in each for each in self._said.values()) == 1
            and stock.odds(0.25)
        ):
            lead, thing = "the", f"{stock.any(unsaid)} {head}"
        else:
            lead, thing = (
                f"(the|the|the|a|my|that) (||||||({phrases.MODIFIERS})|({phrases.COLOURS}))",
                stock.any(self._things),
            )
        return [*pieces[:at], *stock.words(lead), Piece(thing, tag=UNKNOWN_THING), *pieces[at + 1 :]]

    def _turned_round(self, pieces: list[Piece]) -> list[Piece]:
        """What never moved is asked to, as in "put the table on the can"."""
        nouns = [replace(piece, tag=NO_TASK) for piece in pieces if piece.noun]
        if [noun.slot is None for noun in nouns] != [False, True]:
            return []
        return [nouns.pop() if piece.noun else piece for piece in pieces]

    def _with_itself(self, pieces: list[Piece]) -> list[Piece]:
        slots = Clause(pieces).slots
        if len(set(slots)) != 2 or pieces[-1].slot != slots[-1]:
            return []
        return [*pieces[:-1], replace(self.stock.name(slots[0]), tag=NO_TASK)]

    def _other_relation(self, pieces: list[Piece]) -> list[Piece]:
        if len(pieces) < 3 or not pieces[1].noun or not self.stock.names or not self._relations:
            return []
        other = self.stock.name(self.stock.any(list(self.stock.names)))
        return [*pieces[:2], Piece(f"{self.stock.any(self._relations)} {other.text}", tag=NO_TASK)]

    def _negated(self, pieces: list[Piece]) -> list[Piece]:
        return [replace(piece, tag=NO_TASK) for piece in self.stock.words(phrases.NEGATIONS) + pieces]

    def _other_deed(self, _: list[Piece]) -> list[Piece]:
        template = "{verb} {it} (|||||||in {other}|with {other}|for me|until it is done|blue|in half)"
        return self._no_task(template, verb=self.stock.any(self._verbs)) if self._verbs else []

    def _unfinished(self, _: list[Piece]) -> list[Piece]:
        return self._no_task("{verb} {it}", verb=self.stock.any(self._grips)) if self._grips else []

    def _remark(self, _: list[Piece]) -> list[Piece]:
        return self._no_task(phrases.REMARKS)

    def _chatter(self, _: list[Piece]) -> list[Piece]:
        return self._no_task(phrases.CHATTER)

    def _keys(self, _: list[Piece]) -> list[Piece]:
        rng = self.stock.rng
        return self._no_task("x" + "".join(rng.choice(_KEYS, rng.integers(3, 20))))
