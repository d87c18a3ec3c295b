"""Hyperparameters of the object-centric model and of its training. Both are saved with the model.

Lengths are in cells. A cell is the width on the table of one pixel of a 128 px image, about 5 mm in the lab scene.
"""

from dataclasses import dataclass, replace

from gengoal.errors import InputError, require_range

MAX_CLASSES, MAX_SLOTS = 10, 16
_FULL_TRAINING_MOVES = 20
IMAGE_SIDE = 128
"""The longer side to which images are scaled."""
FULL_TRAINING_MINUTES = 10.0
"""The step counts of `TrainConfig` fit into this time on two cores."""


@dataclass(frozen=True)
class TrainConfig:
    seed: int = 0
    max_segments: int = 1200
    """Only this many segments' keyframes are kept in memory."""
    max_tracked_frames: int = 60_000
    hand_steps: int = 2000
    """These two apply to data without proprioception."""
    identity_steps: int = 400
    bootstrap_steps: int = 1200
    """Of the detector, on the grasped objects alone."""
    detector_steps: int = 2800
    """Of the detector, on all objects."""
    decoder_steps: int = 400
    generator_steps: int = 1200
    batch_size: int = 32
    learning_rate: float = 5e-3
    decoder_learning_rate: float = 1e-2
    weight_decay: float = 0.02
    max_rotation: float = 0.4
    """Of an augmented crop, in radians."""

    def scale_steps(self, minutes: float) -> "TrainConfig":
        """Reduce every step count in proportion if `minutes` is under `FULL_TRAINING_MINUTES`."""
        factor = min(minutes / FULL_TRAINING_MINUTES, 1.0)
        counts = {name: count for name, count in vars(self).items() if name.endswith("_steps")}
        return replace(self, **{name: max(round(factor * count), 10) for name, count in counts.items()})

    def limit_steps(self, move_count: int) -> "TrainConfig":
        """Shorten the detector's training for so few moves that it would only memorise them."""
        factor = min(move_count / _FULL_TRAINING_MOVES, 1.0)
        counts = {name: getattr(self, name) for name in ("identity_steps", "bootstrap_steps", "detector_steps")}
        limits = {name: round(factor * getattr(TrainConfig, name)) for name in counts}
        return replace(self, **{name: min(count, limits[name]) for name, count in counts.items()})


@dataclass(frozen=True)
class ObjectModelConfig:
    slot_classes: tuple[int, ...]
    """The appearance class of each object. Identical objects share one."""
    detector_width: int = 64
    sprite_side: int = 52
    sprite_rank: int = 8
    generator_width: int = 96
    training: TrainConfig = TrainConfig()

    def __post_init__(self) -> None:
        require_range("the length of slot_classes", len(self.slot_classes), 1, MAX_SLOTS)
        require_range("the number of classes", self.class_count, 1, MAX_CLASSES)
        if set(self.slot_classes) != set(range(self.class_count)):
            raise InputError(f"slot_classes must use every class from 0 up, got {list(self.slot_classes)}")
        for name in ("detector_width", "sprite_side", "sprite_rank", "generator_width"):
            require_range(name, getattr(self, name), 2, 256)

    @property
    def class_count(self) -> int:
        return max(self.slot_classes) + 1
