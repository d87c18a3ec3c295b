"""Training sentences from the data's instructions: joined, made polite, with objects exchanged, or spoiled."""

import re
from dataclasses import replace

from gengoal.language import phrases
from gengoal.language.names import Piece
from gengoal.language.spoiling import Spoiler
from gengoal.language.wordstock import Clause, Wordstock
from gengoal.templates import fill

_CLAUSES = (0.36, 0.33, 0.24, 0.05, 0.02)
_SPOILED, _EXCHANGED = 0.33, 0.35


def _gerund(verb: str) -> str:
    doubled = re.fullmatch(r"[^aeiou]*[aeiou][bdgmnpt]", verb)
    return (verb + verb[-1] if doubled else verb.removesuffix("e")) + "ing"


class Rewording(Wordstock):
    def sentence(self, spoiler: Spoiler) -> list[Clause]:
        clauses: list[Clause] = []
        for _ in range(1 + self.rng.choice(len(_CLAUSES), p=_CLAUSES)):
            known = clauses[-1].slots if clauses and self.odds(0.55) else []
            clauses.append(self._clause(self.any(self.mentions[self.any(known)] if known else range(len(self.leads)))))
        self._join(clauses)
        if self.odds(0.08) and not any(clause.earlier for clause in clauses):
            self._remark(clauses)
        for index in reversed(range(len(clauses))):
            if clauses[index].example is None:
                continue
            if self.odds(0.07):
                self._share_verb(clauses, index)
            elif index:
                self._refer_back(clauses[index - 1], clauses[index])
        if self.odds(_SPOILED):
            spoiler.spoil(self.any(clauses), len(clauses) == 1)
        self._dress(clauses)
        return clauses

    def _clause(self, example: int) -> Clause:
        leads = set(self.leads[example])
        clause = Clause(list(self.examples[example]), example, leads.pop() if len(leads) == 1 else None)
        for index, piece in enumerate(clause.pieces):
            if piece.slot is not None:
                clause.pieces[index] = self.name(piece.slot)
        clause.named = frozenset(clause.slots)
        if clause.subject in clause.slots and len(self.names) > 1 and self.odds(_EXCHANGED):
            return self._exchange(clause, self.any([k for k in self.names if k != clause.subject]))
        return clause

    def _exchange(self, clause: Clause, slot: int) -> Clause:
        assert clause.subject is not None
        other = {clause.subject: slot, slot: clause.subject}
        pieces = [self.name(other[piece.slot]) if piece.slot in other else piece for piece in clause.pieces]
        named = frozenset(other.get(k, k) for k in clause.named)
        return replace(clause, pieces=pieces, subject=slot, exchanged=(clause.subject, slot), named=named)

    def _join(self, clauses: list[Clause]) -> None:
        for clause in clauses[1:]:
            clause.joint = self.words(phrases.JOINS)
        if len(clauses) < 2 or not self.odds(0.25):
            return
        index = self.rng.integers(len(clauses) - 1)
        first, second = clauses[index : index + 2]
        word, fronted = self.any(("before", "after", "after", "but first")), self.odds(0.5)
        minor = first if fronted else second
        if word == "but first":
            second.joint, second.earlier = self.words("(,|) but first (,|)"), True
        elif (verb := minor.pieces[0]).text in self.verbs:
            if self.odds(0.55):
                minor.pieces[0], lead = Piece(_gerund(verb.text)), [Piece(word)]
            else:
                lead = self.words("before you" if word == "before" else "(after|after|once|when) you")
            first.joint, second.joint = (first.joint + lead, self.words(",|,|")) if fronted else (first.joint, lead)
            second.earlier = fronted == (word == "before")

    def _remark(self, clauses: list[Clause]) -> None:
        """As in "the can is in the way, move it"."""
        at = int(self.rng.integers(len(clauses) + 1)) * self.odds(0.4)
        slot = clauses[min(at, len(clauses) - 1)].subject
        it = self.name(slot) if slot is not None and slot in self.names and self.odds(0.7) else self.any(self.nouns)
        front, named, back = fill(phrases.STATEMENTS, self.rng, it="#", other=self.any(self.nouns).text).partition("#")
        clauses.insert(at, Clause([Piece(front), *[it] * bool(named), Piece(back)], subject=it.slot))
        clauses[max(at, 1)].joint[:0] = self.words(",|.|.|, so|:|;|, please|. can you")
        if self.odds(0.3):
            clauses[:] = [replace(clauses[at], joint=[])]

    def _share_verb(self, clauses: list[Clause], index: int) -> None:
        """As in "move the can and the pot away"."""
        clause = clauses[index]
        at, others = clause.find(clause.subject), [k for k in self.names if k not in clause.slots]
        reordered = any(each.earlier for each in clauses[index : index + 2])
        if at is None or not others or reordered or any(clause.exchanged) or Piece("it") in clause.pieces:
            return
        twin = self._exchange(clause, self.any(others))
        twin.joint, twin.pieces = self.words("and|and|and|and|and also|and then|as well as"), twin.pieces[at:]
        clause.pieces = [*clause.pieces[:at], *self.words("||||both"), clause.pieces[at]]
        clauses.insert(index + 1, twin)
        if (others := [k for k in others if k != twin.subject]) and self.odds(0.25):
            slot = self.any(others)
            third = replace(twin, subject=slot, exchanged=(twin.exchanged[0], slot), joint=self.words(",|,|and"))
            clauses.insert(index + 1, replace(third, pieces=[self.name(slot)]))

    def _refer_back(self, previous: Clause, clause: Clause) -> None:
        shared = [k for k in clause.slots if k in previous.slots]
        chance = 0.65 if previous.subject in shared else 0.25 if clause.subject in shared else 0.5
        if not shared or not self.odds(chance):
            return
        at = clause.find(previous.subject if previous.subject in shared else shared[0])
        assert at is not None
        if len(previous.pieces) == 2 and previous.find(clause.pieces[at].slot) == 1 and at == 1 and self.odds(0.3):
            previous.pieces.pop()  # As in "open and shut the drawer".
            return
        same = at == 1 and clause.subject == previous.subject and clause.pieces[0].text in self.light_verbs
        if same and len(clause.pieces) > 2 and self.odds(0.15):
            del clause.pieces[:2]  # As in "to the left, and then into the pot".
            return
        before = clause.pieces[at - 1].text if at == len(clause.pieces) - 1 else ""
        if before in ("in", "into", "inside"):
            clause.pieces[at - 1 :] = self.words("in it|in it|into it|inside|inside|inside it|in|in there")
        elif before == "of" and self.odds(0.5):
            del clause.pieces[at - 1 :]
        else:
            clause.pieces[at] = Piece(self.any(["it"] * 14 + ["him", "that"]))

    def _drop_verb(self, clause: Clause) -> None:
        """As in "can to the left"."""
        led = any(piece.text.endswith("you") for piece in clause.joint)
        if clause.pieces[0].text in self.light_verbs and Piece("it") not in clause.pieces and not led:
            del clause.pieces[0]

    def _dress(self, clauses: list[Clause]) -> None:
        terse = self.odds(0.17)
        for clause in clauses:
            verb, *rest = clause.pieces
            if clause.example is not None and len(rest) > 1 and rest[0].noun and self.odds(0.45 if terse else 0.02):
                self._drop_verb(clause)
            elif clause.example is not None and verb.text in self.verbs and self.odds(0.015):
                clause.pieces[:1] = [*self.words("(start|begin|finish|end|continue) by"), Piece(_gerund(verb.text))]
            elif self.odds(0.07):
                clause.pieces.insert(self.any((0, len(clause.pieces))), *self.words(phrases.MANNERS))
            elif self.odds(0.05):
                clause.pieces += self.words(phrases.REASONS)
        if self.odds(0.35):
            clauses[0].joint = self.words(phrases.OPENINGS) + clauses[0].joint
        elif self.odds(0.03) and not clauses[0].joint and not clauses[0].pieces[0].noun:
            clauses[0].joint = self.words("(would|do) you mind")
            clauses[0].pieces[0] = replace(clauses[0].pieces[0], text=_gerund(clauses[0].pieces[0].text))
        clauses[-1].pieces += self.words(f"({phrases.CLOSINGS}||||) (||||?)" if self.odds(0.25) else "|||||||?")
        if terse:
            for clause in clauses:
                clause.pieces = [replace(piece, text=re.sub(r"\bthe\b ?", "", piece.text)) for piece in clause.pieces]
