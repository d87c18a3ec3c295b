"""Fit the relations between objects, and the critic, to the states before and after each segment."""

from dataclasses import replace

import numpy as np

from gengoal.affordance.relations import NO_SLOT, SceneRelations
from gengoal.latent import LatentSpace, is_located
from gengoal.policies.geometric_critic import GeometricCritic, Transitions, compute_clearances
from gengoal.training.objects.container_fit import fit_containers
from gengoal.training.objects.point_sets import remove_outliers, select_spread_indices
from gengoal.training.objects.pseudo_labels import PseudoLabels

_DEFAULT_SPACING, _HEIGHT_NOISE = 12.0, 2.0
"""In cells."""
_MAX_SHELF_SHARE, _POSITION_COUNT = 0.08, 128


def _estimate_spacing(states: np.ndarray, elevations: np.ndarray) -> float:
    distances = np.linalg.norm(states[..., None, :2] - states[..., None, :, :2], axis=-1)
    is_level = np.abs(elevations[..., None] - elevations[..., None, :]) < 2
    nearest = np.where(is_level & (distances > 0), distances, np.inf).min(-1)
    return (
        float(min(np.quantile(nearest[np.isfinite(nearest)], 0.05), _DEFAULT_SPACING))
        if np.isfinite(nearest).any()
        else _DEFAULT_SPACING
    )


def fit_relations(labels: PseudoLabels, is_lifted: np.ndarray) -> SceneRelations:
    classes, states = labels.slot_classes, labels.states.reshape(-1, *labels.states.shape[2:])
    heights = [states[:, classes == each, 2] for each in range(classes.max() + 1)]
    base_heights = np.array([np.median(each[each < np.nanquantile(each, 0.2) + _HEIGHT_NOISE]) for each in heights])
    spacing = _estimate_spacing(states, states[..., 2] - base_heights[classes])
    levels = base_heights, np.full(len(heights), np.nan), np.ones_like(is_lifted)
    relations = SceneRelations(classes, np.array(spacing), *levels, **fit_containers(labels, is_lifted, spacing))
    return _fit_levels(relations, states, labels.slots.repeat(2))


def _fit_levels(relations: SceneRelations, states: np.ndarray, slots: np.ndarray) -> SceneRelations:
    """From the grasped objects `slots`, whose heights are the hand's."""
    rows, stack_heights, needs_support = np.arange(len(states)), [], []
    heights, is_stacked = states[rows, slots, 2], relations.find_supports(states)[rows, slots] != NO_SLOT
    is_on_shelf = heights - relations.compute_rest_heights(states)[rows, slots] > 2 * _HEIGHT_NOISE
    for mask in relations.slot_classes[slots] == np.arange(len(relations.base_heights))[:, None]:
        stack_heights.append(np.quantile(heights[mask & is_stacked], 0.3) if (mask & is_stacked).sum() > 1 else np.nan)
        needs_support.append(is_on_shelf[mask].mean() < _MAX_SHELF_SHARE)
    return replace(relations, stack_heights=np.array(stack_heights), needs_support=np.array(needs_support))


def fit_critic(
    labels: PseudoLabels, space: LatentSpace, relations: SceneRelations, is_lifted: np.ndarray
) -> GeometricCritic:
    classes, slots, states = labels.slot_classes, labels.slots, labels.states[:, 0]
    next_states = relations.predict_next_states(states, slots, labels.states[np.arange(len(slots)), 1, slots])
    distances = compute_clearances(
        Transitions(relations, slots, np.stack([states, next_states])), is_lifted[classes[slots]]
    )[1].min(1)
    clearances, positions, bandwidths = [], [], []
    for each, lifted in enumerate(is_lifted):
        # Nothing far from a carried object can matter, however empty the table was in the demonstrations.
        limit = float(relations.spacing) * (1.5 if lifted else 2.5)
        clearances.append(np.quantile(distances[classes[slots] == each].clip(relations.spacing, limit), 0.1))
        points = labels.states[:, :, classes == each, :3].reshape(-1, 3)
        points = remove_outliers(points[is_located(points)])[0]
        points = points[np.resize(select_spread_indices(points, _POSITION_COUNT), _POSITION_COUNT)]
        positions.append(points)
        bandwidths.append(max(remove_outliers(np.unique(points, axis=0))[1], space.tolerances[0] / 2))
    return GeometricCritic(is_lifted, np.array(clearances), np.array(positions), np.array(bandwidths))
