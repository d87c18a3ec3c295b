"""From a text encoder's tokens to steps: for each, the object slot that it names and a code for what happens to it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gengoal.networks import Losses, Perceptron

FINE, UNKNOWN_THING, NO_TASK = TAGS = range(3)
CODE = 32
CLAUSE_STEPS = 6
"""The most steps that one clause can stand for. They are counted from the last, which is the one most surely meant."""
_WIDTH, _HEADS = 160, 4


@dataclass(frozen=True)
class Marks:
    """Logits for each token, (batch, tokens, ...)."""

    context: Tensor
    tags: Tensor
    opens: Tensor
    """Whether a clause begins here."""


@dataclass(frozen=True)
class Steps:
    """(clauses, CLAUSE_STEPS, ...), the last step first."""

    present: Tensor
    slots: Tensor
    codes: Tensor
    earlier: Tensor
    """(clauses,): whether it is done before the clause that it follows, as in "shut it after you fill it"."""


@dataclass(frozen=True)
class Step:
    words: str
    slot: int
    code: Tensor


class Reader(nn.Module):
    """Clauses are read one by one, but in context, so that a pronoun or a shared verb is understood."""

    def __init__(self, features: int, slots: int) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.Dropout(0.15), nn.Linear(features, 112), nn.GELU())
        self.context = nn.LSTM(112, _WIDTH // 2, 2, batch_first=True, bidirectional=True, dropout=0.1)
        self.marks = nn.Linear(_WIDTH, len(TAGS) + 1 + _HEADS)
        self.turns = nn.Parameter(torch.randn(CLAUSE_STEPS, 16))
        self.head = Perceptron(_WIDTH + 16, 128, 2, 2 + slots + CODE)

    def mark(self, features: Tensor) -> Marks:
        context = self.context(self.first(features))[0].float()
        out = self.marks(context).float()
        return Marks(context, out[..., : len(TAGS)], out[..., len(TAGS)])

    def steps(self, marks: Marks, rows: Tensor, spans: Tensor) -> Steps:
        """For clauses, each of which is the tokens `spans` (clauses, tokens) of the text `rows`."""
        attention = self.marks(marks.context)[rows, :, -_HEADS:].float().masked_fill(~spans[..., None], -1e4).softmax(1)
        pooled = (attention[..., None] * marks.context[rows].unflatten(2, (_HEADS, -1))).sum(1).flatten(1)
        out = self.head(pooled[:, None].expand(-1, CLAUSE_STEPS, -1), self.turns.expand(len(rows), -1, -1))
        return Steps(out[..., 0], out[..., 2:-CODE], out[..., -CODE:], out[:, 0, 1])

    def compute_loss(
        self,
        features: Tensor,
        tags: Tensor,
        clause: Tensor,
        rows: Tensor,
        number: Tensor,
        earlier: Tensor,
        slots: Tensor,
    ) -> tuple[Losses, Tensor]:
        """With the codes of the true steps. `clause` numbers each token's, and `slots` is -1 where there is no step."""
        marks = self.mark(features)
        steps, real = self.steps(marks, rows, clause[rows] == number[:, None]), slots >= 0
        opens = (clause.diff(dim=1, prepend=clause[:, :1]) > 0).float()
        return {
            "tags": 6 * F.cross_entropy(marks.tags.mT, tags),
            "clauses": 6 * F.binary_cross_entropy_with_logits(marks.opens, opens)
            + F.binary_cross_entropy_with_logits(steps.earlier, earlier.float()),
            "steps": 3 * F.binary_cross_entropy_with_logits(steps.present, real.float())
            + F.cross_entropy(steps.slots[real], slots[real], reduction="sum") / len(slots),
        }, steps.codes[real]
