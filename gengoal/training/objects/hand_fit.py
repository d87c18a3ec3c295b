"""Find the hand's pose and the fingers' gap in proprioception, whatever their units, and fit the hand's response."""

from dataclasses import replace

import numpy as np

from gengoal.errors import InputError
from gengoal.latent import wrap_angle
from gengoal.policies.hand import HandModel

_LAG_COUNT, _LAG_PENALTY = 3, 1e-3
_ROTATION_INDICES, _ROTATION_WEIGHTS = np.array([3, 4, 5]), np.array([1, 1, 4])
"""The yaw is the last of three rotations, unless another varies that many times more."""
_MIN_EXPLAINED_VARIANCE, _MIN_GAP_CORRELATION = 0.5, 0.3


class UnsuitableDataError(InputError):
    """The data lacks something that the objects encoder learns from."""


def _fit_response(actions: np.ndarray, changes: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, float]:
    """The impulse response (lags, actions, changes) at `rows`, and the share of the variance that it explains.

    The largest actions are left out of the fit, since a speed limit may have clipped them.
    """
    history = np.stack([actions[rows - lag] for lag in range(_LAG_COUNT)], axis=1)
    magnitudes = np.linalg.norm(history, axis=2).max(1)
    if not magnitudes.any() or not changes[rows].any():
        return np.zeros((_LAG_COUNT, actions.shape[1], changes.shape[1])), 0.0
    inputs, is_small = history.reshape(len(rows), -1), magnitudes <= np.quantile(magnitudes[magnitudes > 0], 0.7)
    gram = inputs[is_small].T @ inputs[is_small]
    penalty = _LAG_PENALTY * np.diag(np.diag(gram) * np.repeat(np.arange(_LAG_COUNT), actions.shape[1]))
    weights = np.linalg.lstsq(gram + penalty, inputs[is_small].T @ changes[rows[is_small]], rcond=None)[0]
    correlation = np.corrcoef((inputs @ weights).ravel(), changes[rows].ravel())[0, 1] if weights.any() else 0.0
    return weights.reshape(_LAG_COUNT, actions.shape[1], -1), float(correlation**2)


def _read_angles(column: np.ndarray) -> tuple[float, float]:
    """The circular mean of `column` and its radians per unit. A range of over a turn in radians is in degrees."""
    scale = 1.0 if np.ptp(column) < 2.2 * np.pi else np.pi / 180
    return float(np.angle(np.exp(1j * scale * column).mean()) / scale), scale


def fit_hand_model(actions: np.ndarray, proprio: np.ndarray, is_closed: np.ndarray, steps: np.ndarray) -> HandModel:
    """`actions` are zero at rest, and `steps` count each row from the start of its episode.

    Positions are the first three columns of `proprio`, and are left in their own units.
    """
    if proprio.shape[1] < 4:
        raise UnsuitableDataError(f"proprioception needs at least 4 values, got {proprio.shape[1]}")
    rows = np.flatnonzero((steps[:-1] >= _LAG_COUNT - 1) & (steps[1:] > 0))
    changes = np.diff(proprio, axis=0)
    position_response, explained = _fit_response(actions[:, :3], changes[:, :3], rows)
    if explained < _MIN_EXPLAINED_VARIANCE:
        cause = f"the first three actions explain {explained:.0%} of their motion"
        raise UnsuitableDataError(f"the first three values of proprioception are not the hand's position: {cause}")

    others = [column for column in range(3, proprio.shape[1]) if np.ptp(proprio[:, column]) > 0]
    correlations = [abs(np.corrcoef(proprio[rows + 1, column], is_closed[rows])[0, 1]) for column in others]
    if max(correlations, default=0) < _MIN_GAP_CORRELATION:
        raise UnsuitableDataError("no value of proprioception follows the gripper's action")
    gap_column = others.pop(int(np.argmax(correlations)))
    open_gap, held_gap = (np.median(proprio[rows + 1, gap_column][is_closed[rows] == flag]) for flag in (False, True))
    if open_gap == held_gap:
        raise UnsuitableDataError(f"value {gap_column} of proprioception is {open_gap} with the gripper open or closed")

    responses = np.pad(position_response, ((0, 0), (0, 0), (0, 1)))
    offsets, scales = np.array([0, 0, 0, 0, open_gap]), np.array([1, 1, 1, 0, 1 / (held_gap - open_gap)])
    hand = HandModel(np.array([0, 1, 2, 0, gap_column]), offsets, scales, np.arange(3), responses)
    best_explained = _MIN_EXPLAINED_VARIANCE
    if actions.shape[1] <= _ROTATION_INDICES[-1] + 1:
        return hand
    yaw_index = _ROTATION_INDICES[(_ROTATION_WEIGHTS * actions[:, _ROTATION_INDICES].std(0)).argmax()]
    for column in others:
        offset, scale = _read_angles(proprio[:, column])
        turns = wrap_angle(scale * changes[:, column, None])
        yaw_response, explained = _fit_response(actions[:, [yaw_index]], turns, rows)
        if explained > best_explained:
            best_explained, yaw_responses = explained, np.pad(yaw_response, ((0, 0), (0, 0), (3, 0)))
            hand = HandModel(
                np.array([0, 1, 2, column, gap_column]),
                np.array([*offsets[:3], offset, open_gap]),
                np.array([*scales[:3], scale, scales[4]]),
                np.array([0, 1, 2, yaw_index]),
                np.concatenate([responses, yaw_responses], axis=1),
            )
    return hand


def convert_to_cells(hand: HandModel, origin: np.ndarray, cell_size: float) -> HandModel:
    """`hand`, with positions in cells from `origin`."""
    return replace(
        hand,
        offsets=np.append(origin, hand.offsets[3:]),
        scales=np.append(np.full(3, 1 / cell_size), hand.scales[3:]),
        responses=hand.responses / (cell_size, cell_size, cell_size, 1),
    )


def scale_yaw(hand: HandModel, factor: float) -> HandModel:
    return replace(hand, scales=hand.scales * (1, 1, 1, factor, 1), responses=hand.responses * (1, 1, 1, factor))
