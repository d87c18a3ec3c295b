"""A goal in words, by way of the model's video predictor."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gengoal.errors import InputError
from gengoal.goals.source import Outset
from gengoal.language.text import require_instruction

if TYPE_CHECKING:
    from torch import Tensor

    from gengoal.sources import AnyModel


class Instruction:
    def __init__(self, text: str) -> None:
        self.text = require_instruction(text)

    def validate_text(self, models: Sequence["AnyModel"]) -> None:
        """Raise `InputError` unless one of `models` can read the text. It needs no image."""
        from gengoal.language.predictor import Predictor

        errors = []
        for model in models:
            try:
                Predictor.of(model).read(self.text)
                return
            except InputError as error:
                errors.append(error)
        raise errors[0]

    def propose(self, outset: Outset) -> "Tensor":
        from gengoal.language.predictor import Predictor

        return Predictor.of(outset.model).predict(outset.model, outset.state, self.text, outset.chance)
