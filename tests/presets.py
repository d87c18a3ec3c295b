"""Training presets with fixed step counts, so that outcomes do not depend on the machine's speed."""

from dataclasses import replace

import pytest

from gengoal.training import batches, moves, phases

TIERS = [pytest.param(False, id="tiny"), pytest.param(True, id="full", marks=pytest.mark.slow)]
"""Values of a test's `full` parameter: every assertion about success rates or gains needs it to be true."""


def limit_steps(patch, **steps):
    """Every phase that is not named takes 10 steps."""
    for name in ("KEYPOINTS", "PLAY", "TUNING", "PATCHES", "LANGUAGE", "EDITOR"):
        limited = (replace(phase, min_steps=1, max_steps=steps.get(phase.name, 10)) for phase in getattr(phases, name))
        patch.setattr(phases, name, tuple(limited))


def use_tiny_preset(patch, **steps):
    """Small batches, with which an encoder still finds the toy world's objects in `encoder=TINY_ENCODER_STEPS`."""
    limit_steps(patch, **steps)
    patch.setattr(batches, "ENCODER_BATCH", 16)
    patch.setattr(moves, "POLICY_BATCH", 128)


TINY_ENCODER_STEPS = 200
