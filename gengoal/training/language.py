"""Learning the video predictor from episodes' instructions, once the rest of the model is trained."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from gengoal.language.embedding import TEXT_ENCODER, text_encoder
from gengoal.language.names import bind
from gengoal.language.predictor import Predictor
from gengoal.language.rewording import Rewording
from gengoal.model import Model
from gengoal.sources import AnyModel
from gengoal.training import phases
from gengoal.training.draws import Batches
from gengoal.training.features import Features
from gengoal.training.loop import Schedule
from gengoal.training.recordings import Recordings
from gengoal.training.sentences import Sentences, encoded
from gengoal.training.told import Moves, told_patches, told_slots

_ENCODING = 0.4
"""The share of the time that the text encoder may take."""
_MAX_BATCHES, _KEPT = 3400, 2500
_TUNING = 0.15
"""Of the learning rate, for a predictor that already reads."""


def _batches(sentences: Sequence[Sentences], moves: Moves, rng: np.random.Generator) -> Batches:
    while True:
        for batch in (sentences[index] for index in rng.permutation(len(sentences))):
            yield {"text": batch.text | {"features": batch.text["features"].float()}, "moves": moves(batch.steps)}


def learn_language(
    model: AnyModel,
    data: Recordings,
    seen: Tensor | Features,
    schedule: Schedule,
    rng: np.random.Generator,
    source: str | None,
) -> None:
    """`seen` has the states of `data`, and `source` names a text encoder. A predictor in `model` is fine-tuned."""
    old, team = Predictor.of(model) if model.language else None, schedule.team
    source = source or (old.source if old else TEXT_ENCODER)
    if isinstance(model, Model) and isinstance(seen, Tensor):
        told = told_slots(model, data, seen, old.examples if old else (), rng)
    else:
        assert isinstance(seen, Features)
        told = told_patches(seen, rng)

    width = team.first(lambda: text_encoder(source).width)  # Only one process downloads it.
    encoder, (phase,) = text_encoder(source), phases.LANGUAGE
    predictor = old if old and old.source == source else Predictor(source, width, model.config.objects)
    schedule.phases = [replace(phase, learning_rate=_TUNING * phase.learning_rate) if predictor is old else phase]
    wanted = min(_MAX_BATCHES, 100 + 4 * len(told.texts), phase.max_steps)
    seconds = _ENCODING * schedule.seconds(phase.name)
    rewording = Rewording(bind(told.texts, told.leads), told.leads, rng)
    sentences = encoded(encoder, rewording, wanted, seconds, schedule)
    schedule.run(phase.name, predictor, _batches(sentences, told.moves, rng), wanted)
    predictor.examples = [told.examples[index] for index in rng.permutation(len(told.examples))[:_KEPT]]
    model.language = predictor.tensors()
    schedule.say(f"video predictor: {'fine-tuned on' if predictor is old else 'learned from'} {told.new} instructions")
