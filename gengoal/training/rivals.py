"""Learning a rival generator for a model that is already trained, from walks that its own generator imagines.

Most data shows one move an episode, so it has no midpoints or far subgoals to learn from.
"""

import numpy as np
import torch
from torch import Tensor

from gengoal.affordance.generator import NOISE_SIZE, WAYS
from gengoal.affordance.rivals import Rival
from gengoal.affordance.sampling import MIN_GOAL_REACHABILITY
from gengoal.affordance.state_vae import StateVae
from gengoal.errors import InputError
from gengoal.learned import seeded
from gengoal.model import Model
from gengoal.states import of_object
from gengoal.training.draws import Batches, normal
from gengoal.training.loop import fit
from gengoal.training.moves import MOVE_BATCH
from gengoal.training.phases import Phase

_PHASE = Phase("rival", 0, 1, 3000, 0, 4e-3, 0.01, False)
_WALKS, _STAGES, _TRIES = 8000, 8, 3


@torch.no_grad()
def _walks(model: Model, starts: Tensor, rng: np.random.Generator) -> Tensor:
    """(walks, stages + 1, objects, values), each stage one that the critic believes in."""
    chain = [starts[rng.integers(len(starts), size=_WALKS)]]
    for _ in range(_STAGES):
        before = after = chain[-1]
        prior = model.affordance.prior(before)
        for _ in range(_TRIES):
            choice = (prior + torch.from_numpy(rng.gumbel(size=prior.shape))).argmax(1)
            drawn, lead = model.affordance(before, choice, normal(rng, _WALKS, NOISE_SIZE)), choice // WAYS
            believed = model.critic(before, lead, of_object(drawn, lead)) >= MIN_GOAL_REACHABILITY
            after = torch.where(believed[:, None, None], drawn, after)
        chain.append(after)
    return torch.stack(chain, 1)


def _batches(walks: Tensor, vae: StateVae, rng: np.random.Generator) -> Batches:
    """Given two states, the one midway. Given one, that which comes two stages later."""
    while True:
        span = rng.choice([2, 2, 3, 4, 6, 8], MOVE_BATCH) if vae.given == 2 else np.full(MOVE_BATCH, 4)
        first, rows = rng.integers(_STAGES + 1 - span), rng.integers(len(walks), size=(MOVE_BATCH, 1))
        states = walks[rows, np.c_[first + span // 2, first, first + span]]
        yield {"state": states[:, 0], "given": states[:, 1 : 1 + vae.given], "noise": normal(rng, MOVE_BATCH, vae.size)}


def learn_rival(model: Model, kind: type[Rival]) -> Rival:
    if not model.rehearsal:
        raise InputError("this model carries no stages to learn that generator from; `train --init MODEL` adds them")
    with torch.inference_mode(False), torch.enable_grad():
        teacher, rng = model.copy().cpu(), np.random.default_rng(0)
        with seeded(0):
            vae = StateVae(teacher.space, kind.given)
        fit(vae, _batches(_walks(teacher, model.rehearsal.before, rng), vae, rng), _PHASE, _PHASE.max_steps)
        return kind(vae.to(model.device))
