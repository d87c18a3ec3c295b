"""Batches of reworded instructions, which go through the frozen text encoder once and are then kept in memory."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gengoal.language.embedding import TextEncoder
from gengoal.language.reader import CLAUSE_STEPS, FINE
from gengoal.language.rewording import Rewording
from gengoal.language.spoiling import Spoiler
from gengoal.language.wordstock import Clause, spell
from gengoal.training.loop import Schedule, percent_bar

BATCH = 40
_MAX_TOKENS, _MIN_BATCHES = 500, 40
_MAX_BYTES = 1400 * 2**20


@dataclass(frozen=True)
class Sentences:
    """All have as many tokens."""

    text: dict[str, Tensor]
    """The arguments of the reader's loss. The features take one byte each."""
    steps: Tensor
    """For each true step: its example, which move of that it is, two slots that have changed places, and a bit for
    each slot that it names."""


def _batch(rows: Sequence[tuple[list[Clause], np.ndarray, list[int]]], rewording: Rewording) -> Sentences:
    clauses = [(row, number, clause) for row, each in enumerate(rows) for number, clause in enumerate(each[0])]
    slots, steps = np.full((len(clauses), CLAUSE_STEPS), -1), []
    for index, (*_, clause) in enumerate(clauses):
        if clause.example is not None:
            (a, b), leads = clause.exchanged, rewording.leads[clause.example] or [0]
            slots[index, : len(leads)] = [{a: b, b: a}.get(k, k) for k in reversed(leads)]
            named = sum(1 << k for k in clause.named)
            steps += [(clause.example, move, a, b, named) for move in reversed(range(len(leads)))]
    marks, table = np.stack([row[1] for row in rows]), np.array([(r, n, each.earlier) for r, n, each in clauses])
    text = {"features": [row[2] for row in rows], "tags": marks[..., 0], "clause": marks[..., 1], "slots": slots}
    text |= dict(zip(("rows", "number", "earlier"), table.T, strict=True))
    return Sentences({name: torch.tensor(values) for name, values in text.items()}, torch.tensor(steps))


def _tokenised(encoder: TextEncoder, rewording: Rewording) -> Iterator[Sentences]:
    waiting, spoiler = defaultdict[int, list](list), Spoiler(rewording, encoder)
    while True:
        sentences = [rewording.sentence(spoiler) for _ in range(256)]
        texts, marks = zip(*map(spell, sentences), strict=True)
        for clauses, marked, tokens, spans in zip(sentences, marks, *encoder.tokens(texts), strict=True):
            marked = marked[[end - 1 for _, end in spans]]
            marked[0], marked[-1] = (FINE, 0), (FINE, len(clauses) - 1)
            waiting[len(tokens)].append((clauses, marked, tokens))
            if len(waiting[len(tokens)]) == BATCH:
                batch = _batch(waiting.pop(len(tokens)), rewording)
                if len(batch.steps) and len(tokens) <= _MAX_TOKENS:
                    yield batch


def encoded(
    encoder: TextEncoder, rewording: Rewording, count: int, seconds: float, schedule: Schedule
) -> list[Sentences]:
    """`count` batches, or as many as there is time and memory for."""
    began, batches, size, device = time.monotonic(), list[Sentences](), 0, schedule.team.device
    with percent_bar("sentences", schedule.progress) as bar:
        for batch in _tokenised(encoder, rewording):
            features = encoder(batch.text["features"].to(device), quick=True)
            batches.append(Sentences(batch.text | {"features": features.to("cpu", torch.float8_e4m3fn)}, batch.steps))
            size += features.numel()
            by_time = min((time.monotonic() - began) / max(seconds, 1e-3), len(batches) / _MIN_BATCHES)
            done = min(max(len(batches) / count, size / _MAX_BYTES, by_time), 1)
            bar.update(int(100 * done) - bar.n)
            if done == 1:
                break
    return batches
