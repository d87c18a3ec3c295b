"""Goals one move away: drawn from a generator, and kept if the critic believes in them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gengoal.affordance.generator import NOISE_SIZE, WAYS, GoalGenerator
from gengoal.policies.critic import ReachabilityCritic
from gengoal.states import of_object

MIN_GOAL_REACHABILITY = 0.3
MIN_MOVE = 2.0
"""In tolerances. Anything shorter is hardly a goal."""


@dataclass(frozen=True)
class Goals:
    """One row a goal."""

    choices: Tensor
    states: Tensor
    reachability: Tensor

    def __len__(self) -> int:
        return len(self.choices)

    def __getitem__(self, rows: Tensor) -> "Goals":
        return Goals(self.choices[rows], self.states[rows], self.reachability[rows])

    @property
    def leads(self) -> Tensor:
        return self.choices // WAYS

    def varied(self, count: int) -> "Goals":
        """The first of each choice, then the second of each, and so on."""
        turn = (self.choices[:, None] == self.choices).tril(-1).sum(1)
        return self[turn.argsort(stable=True)[:count].sort().values]


def sample_goals(
    affordance: GoalGenerator, critic: ReachabilityCritic, state: Tensor, draws: int, generator: torch.Generator
) -> Goals:
    choices = torch.multinomial(affordance.prior(state[None])[0].exp().cpu(), draws, True, generator=generator)
    choices, noise = choices.to(state.device), torch.randn(draws, NOISE_SIZE, generator=generator).to(state)
    starts, leads = state.expand(draws, -1, -1), choices // WAYS
    states = affordance(starts, choices, noise)
    goals = Goals(choices, states, critic(starts, leads, of_object(states, leads)))
    moves = of_object(affordance.space.gaps(starts, states), leads) >= MIN_MOVE
    return goals[moves & (goals.reachability >= MIN_GOAL_REACHABILITY)]
