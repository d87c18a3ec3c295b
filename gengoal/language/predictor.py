"""The video predictor: an instruction and a state become key states, or a refusal that says why."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from gengoal.errors import InputError
from gengoal.language.embedding import text_encoder
from gengoal.language.patches import PatchHead
from gengoal.language.reader import FINE, UNKNOWN_THING, Reader, Step
from gengoal.language.slots import SlotHead
from gengoal.learned import seeded, split_off
from gengoal.networks import Losses
from gengoal.sources import AnyModel

MAX_STEPS = 12
_SURE = 0.2


@dataclass(frozen=True)
class Example:
    """An instruction, and the key states of the episode that had it."""

    text: str
    keys: Tensor


class Predictor(nn.Module):
    def __init__(self, source: str, features: int, objects: int, seed: int = 0) -> None:
        """`source` names the text encoder. With no `objects`, it predicts patches."""
        super().__init__()
        self.source, self.features = source, features
        with seeded(seed):
            self.reader = Reader(features, max(objects, 1))
            self.head = SlotHead(objects) if objects else PatchHead()
        self.examples: Sequence[Example] = ()
        """Some of what it learned from, which fine-tuning rehearses."""
        self.eval()

    @classmethod
    def of(cls, model: AnyModel) -> "Predictor":
        if not (tensors := dict(model.language)):
            raise InputError("this model has learned no instructions; `gengoal train` on episodes that have them does")
        try:
            notes, kept = json.loads(tensors.pop("notes").numpy().tobytes()), split_off(tensors, "examples.")
            predictor = cls(notes["text_encoder"], tensors["reader.first.1.weight"].shape[1], model.config.objects)
            predictor.load_state_dict(tensors)
            keys = kept["keys"].float().split(kept["lengths"].tolist()) if kept else ()
            predictor.examples = list(map(Example, notes["examples"], keys))
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"the model's video predictor is damaged: {error!r}") from error
        return predictor.to(model.device)

    def tensors(self) -> dict[str, Tensor]:
        notes = json.dumps({"text_encoder": self.source, "examples": [each.text for each in self.examples]})
        stored = {name: value.cpu().half() for name, value in self.state_dict().items()}
        if self.examples:
            stored["examples.keys"] = torch.cat([each.keys for each in self.examples]).half()
            stored["examples.lengths"] = torch.tensor([len(each.keys) for each in self.examples], dtype=torch.int16)
        return stored | {"notes": torch.frombuffer(bytearray(notes.encode()), dtype=torch.uint8)}

    def compute_loss(self, text: dict[str, Tensor], moves: dict[str, Any]) -> Losses:
        losses, codes = self.reader.compute_loss(**text)
        return losses | self.head.compute_loss(codes, **moves)

    def read(self, text: str) -> list[Step]:
        """The steps of a tidied instruction, in the order to do them."""
        encoder, device = text_encoder(self.source), self.reader.turns.device
        if encoder.width != self.features:
            raise InputError(f"{self.source} is not the text encoder that this model learned with")
        (tokens,), (spans,) = encoder.tokens([text])
        marks = self.reader.mark(encoder(torch.tensor([tokens], device=device)))
        _require_task(text, spans, marks.tags[0].softmax(1))
        opens = marks.opens[0] > 0
        opens[:2] = opens[-1] = False
        clause = opens.cumsum(0)
        numbers = clause.unique()
        found = self.reader.steps(marks, torch.zeros_like(numbers), clause == numbers[:, None])
        starts = [0, *(spans[index][0] for index in opens.nonzero()[:, 0]), len(text)]
        clauses: list[list[Step]] = []
        for number, present in enumerate(found.present):
            words, count = text[starts[number] : starts[number + 1]].strip(" ,.;"), int((present > 0).cumprod(0).sum())
            slots, codes = found.slots[number].argmax(1).tolist(), found.codes[number]
            steps = [Step(words, slots[k], codes[k]) for k in reversed(range(count))]
            clauses.insert(len(clauses) - bool(found.earlier[number] > 0), steps)
        if not (steps := [step for steps in clauses for step in steps]):
            raise InputError(f'"{text}" is no task that this model has learned')
        if len(steps) > MAX_STEPS:
            raise InputError(f"the instruction has {len(steps)} steps, and the limit is {MAX_STEPS}")
        return steps

    def predict(self, model: Any, state: Tensor, text: str, chance: torch.Generator) -> Tensor:
        """The key states, of which `state` is the first."""
        return self.head.predict(model, state, self.read(text), chance)


def _require_task(text: str, spans: Sequence[tuple[int, int]], tags: Tensor) -> None:
    odd = [index for index, span in enumerate(spans) if span[1] > span[0] and tags[index, FINE] < _SURE]
    if not odd:
        return
    first, last = odd[0], next(index for index in odd if index + 1 not in odd)
    words = text[text.rfind(" ", 0, spans[first][0]) + 1 : (text + " ").find(" ", spans[last][1])].strip(",.;!?")
    if tags[first : last + 1].sum(0).argmax() == UNKNOWN_THING:
        raise InputError(f'"{words}" is not among the objects that this model knows in the scene')
    raise InputError(f'"{words}" is no task that this model has learned; say what to do with which object')
