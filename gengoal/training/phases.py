"""What each kind of training run learns, in order, and each phase's share of the time."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Phase:
    name: str
    share: float
    """Of the time budget."""
    min_steps: int
    """Taken even when time is up."""
    max_steps: int
    max_epochs: int
    learning_rate: float
    weight_decay: float
    mixed_precision: bool


ARM = Phase("arm", 0.05, 10, 5_000, 100, 3e-3, 0.02, False)
_WRIST = Phase("wrist", 0.15, 10, 12_000, 100, 2e-3, 0.05, True)
REGISTRAR = Phase("registrar", 0.06, 10, 8_000, 30, 3e-3, 0.02, True)

KEYPOINTS = (
    Phase("encoder", 0.45, 150, 40_000, 400, 4e-3, 0.02, True),
    REGISTRAR,
    _WRIST,
    Phase("affordance", 0.07, 10, 10_000, 150_000, 3e-3, 0.05, False),
    Phase("diffusion", 0.05, 10, 8_000, 100_000, 3e-3, 0.05, False),
    Phase("critic", 0.03, 10, 4_000, 100_000, 3e-3, 0.1, False),
    Phase("policy", 0.27, 10, 60_000, 400, 2e-3, 0.05, True),
    Phase("decoder", 0.11, 10, 20_000, 300, 3e-3, 0.0, True),
)
PLAY = (
    Phase("encoder", 0.64, 150, 60_000, 100, 4e-3, 0.02, True),
    replace(REGISTRAR, share=0.03),
    _WRIST,
    Phase("affordance", 0.05, 10, 6_000, 150_000, 3e-3, 0.1, False),
    Phase("diffusion", 0.04, 10, 6_000, 100_000, 3e-3, 0.1, False),
    Phase("critic", 0.03, 10, 4_000, 100_000, 3e-3, 0.1, False),
    Phase("policy", 0.18, 10, 40_000, 80, 2e-3, 0.05, True),
    Phase("decoder", 0.06, 10, 20_000, 300, 3e-3, 0.0, True),
)
TUNING = (
    Phase("encoder", 0.5, 150, 40_000, 400, 3e-3, 0.02, True),
    replace(REGISTRAR, max_steps=3_000),
    Phase("alignment", 0.05, 10, 300, 0, 4e-3, 0.0, False),
    _WRIST,
    Phase("affordance", 0.04, 10, 4_000, 600, 3e-4, 0.0, False),
    Phase("diffusion", 0.04, 10, 4_000, 600, 3e-4, 0.0, False),
    Phase("critic", 0.03, 10, 2_000, 400, 4e-4, 0.0, False),
    Phase("policy", 0.2, 10, 30_000, 100, 1e-4, 0.0, True),
    Phase("decoder", 0.14, 10, 20_000, 30, 3e-3, 0.0, True),
)
"""For heads that already suit the scene. They rehearse their old stages and take small steps."""
PATCHES = (
    Phase("features", 0.35, 0, 0, 0, 0.0, 0.0, True),
    _WRIST,
    Phase("affordance", 0.12, 20, 20_000, 40, 2e-3, 0.1, True),
    Phase("critic", 0.03, 20, 4_000, 10, 2e-3, 0.1, True),
    Phase("policy", 0.42, 20, 60_000, 100, 2e-3, 0.05, True),
    Phase("decoder", 0.08, 20, 10_000, 60, 3e-3, 0.0, True),
)
LANGUAGE = (Phase("language", 1.0, 300, 20_000, 5, 3e-3, 0.05, False),)
EDITOR = (Phase("editor", 1.0, 10, 20_000, 50, 2e-4, 0.01, True),)
PRIOR = (
    Phase("encoder", 0.72, 20, 60_000, 4000, 4e-3, 0.03, True),
    Phase("affordance", 0.07, 10, 10_000, 4000, 3e-3, 0.1, False),
    Phase("diffusion", 0.08, 10, 12_000, 4000, 3e-3, 0.1, False),
    Phase("critic", 0.04, 10, 6_000, 4000, 3e-3, 0.1, False),
    Phase("policy", 0.09, 10, 20_000, 4000, 3e-3, 0.05, True),
)
