"""How the hand is turned in each frame of play, with no proprioception.

Summed actions give the hand's position, but not its turn, which comes round on itself. Yet the hand always lets go of
a handle turned the same way. So between two such releases, the action that turns it has summed to whole periods.
"""

import numpy as np
import torch
from torch import Tensor

from gengoal.training.recordings import Recordings

_FEWEST_PAIRS, _COHERENT, _SCATTERED = 20, 0.7, 0.25
_REACH = 150
"""In steps: how far summed actions carry a known turn."""


def _pairs(rows: np.ndarray, data: Recordings) -> tuple[np.ndarray, np.ndarray]:
    """Each of the sorted rows with the next, if that is of the same episode."""
    same = data.episode_of[rows[1:]] == data.episode_of[rows[:-1]]
    return rows[:-1][same], rows[1:][same]


def _period(sums: np.ndarray, landmarks: np.ndarray, data: Recordings) -> tuple[float, float]:
    """How coherent the sums at these rows are at their best frequency, and that frequency."""
    first, second = _pairs(landmarks, data)
    if len(first) < _FEWEST_PAIRS:
        return 0.0, 0.0
    frequencies = np.linspace(0, 5 / max((sums[second] - sums[first]).std(), 1e-6), 300)
    coherence = np.cos(frequencies[:, None] * (sums[second] - sums[first])).mean(1)
    # Sums that merely come back to where they were are coherent at every low frequency.
    coherence *= np.minimum.accumulate(coherence) < coherence - _SCATTERED
    return float(coherence.max()), float(frequencies[coherence.argmax()])


def find_turns(data: Recordings, landmarks: list[np.ndarray]) -> Tensor | None:
    """(frames, 2): the turn's cosine and sine, or NaN. Each of `landmarks` has the rows at which a handle was let go
    at one end of its travel.

    None if no entry of the actions turns the hand.
    """
    sums = data.actions.double().numpy().cumsum(0) - data.actions.numpy()
    sums -= sums[data.starts[data.episode_of]]
    options = [(*_period(each, rows, data), k) for k, each in enumerate(sums.T) for rows in landmarks if each.any()]
    coherence, frequency, entry = max(options, default=(0, 0, 0))
    if coherence < _COHERENT:
        return None
    phase, votes = np.exp(1j * frequency * sums[:, entry]), np.zeros(len(sums), complex)
    agreement = [
        np.mean([1e-9, *(phase[b] / phase[a] for a, b in zip(*_pairs(rows, data), strict=True))]).real
        for rows in landmarks
    ]
    for k in np.argsort(agreement)[::-1][: (np.array(agreement) > 0.85 * coherence).sum()]:
        offset = np.exp(1j * np.angle((votes * phase)[landmarks[k]].sum()))
        for row in landmarks[k]:
            start = data.starts[data.episode_of[row]]
            near = np.arange(start, start + data.lengths[data.episode_of[row]])
            votes[near] += agreement[k] * offset / phase[row] * np.exp(-np.abs(near - row) / _REACH)
    turn = np.where(np.abs(votes) > 0.25, np.exp(1j * np.angle(votes * phase)), np.nan * (1 + 1j))
    return torch.from_numpy(np.c_[turn.real, turn.imag]).float()
