"""The object-centric model: its networks, and the parts that are fitted in closed form."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import cast, get_type_hints

import numpy as np
import torch
from torch import Tensor, nn

from gengoal.affordance.goal_matching import GoalState, infer_states
from gengoal.affordance.pose_generators import CvaePoseGenerator, DiffusionPoseGenerator, PoseGenerator
from gengoal.affordance.relations import SceneRelations
from gengoal.configs import IMAGE_SIDE
from gengoal.encoders.background import Background
from gengoal.encoders.comparison import compute_unexplained_difference, find_altered_pixels, find_obstacles
from gengoal.encoders.detector import ObjectDetector
from gengoal.encoders.hand_estimator import HandEstimator
from gengoal.encoders.object_encoder import EncoderCalibration, EncoderOutput, ObjectEncoder
from gengoal.encoders.sprites import SpriteDecoder
from gengoal.encoders.table_view import TableView
from gengoal.errors import InputError
from gengoal.latent import LatentSpace, is_located
from gengoal.learned import Learned, ModelConfig, seeded, split_off
from gengoal.policies.geometric_critic import GeometricCritic
from gengoal.policies.hand import HandModel
from gengoal.policies.via_points import ViaPointPolicy

_MIN_COVERED_POSITIONS, _ALTERED_THRESHOLD_FACTOR = 2, 2.0


@dataclass(frozen=True)
class FittedParts:
    """Each is a record of arrays, stored under its name and its fields' names."""

    hand: HandModel
    background: Background
    view: TableView
    space: LatentSpace
    calibration: EncoderCalibration
    relations: SceneRelations
    critic: GeometricCritic
    policy: ViaPointPolicy


class ObjectModel(Learned):
    parts: FittedParts
    """Set by training or by `restore`."""
    difference_threshold: Tensor
    """The unexplained difference from which two images count as different."""

    def __init__(self, config: ModelConfig, seed: int = 0) -> None:
        super().__init__(config, seed)
        if not (object_config := config.object_model):
            raise InputError("a model with the objects encoder needs the key 'object_model'")
        with seeded(seed):
            self.detector = ObjectDetector(object_config.class_count, object_config.detector_width)
            self.decoder = SpriteDecoder(object_config, config.camera.size(IMAGE_SIDE))
            generators = {"cvae": CvaePoseGenerator, "diffusion": DiffusionPoseGenerator}
            self.generators = nn.ModuleDict({name: create(object_config) for name, create in generators.items()})
            self.hand_estimator = None if config.proprio_size else HandEstimator()
        self.register_buffer("difference_threshold", torch.ones(()))
        self.eval()

    @cached_property
    def encoder(self) -> ObjectEncoder:
        parts = self.parts
        return ObjectEncoder(
            parts.background, parts.view, parts.space, parts.calibration, self.detector, parts.relations, self.decoder
        )

    def get_generators(self) -> dict[str, PoseGenerator]:
        return cast(dict[str, PoseGenerator], dict(self.generators.items()))

    def may_hide_object(self, observation: EncoderOutput) -> bool:
        """Whether an object is missing, and the arm covers positions at which its class has stood."""
        positions = self.parts.critic.positions[self.parts.space.slot_classes[~is_located(observation.state)]]
        return any(observation.is_occluded(each).sum() >= _MIN_COVERED_POSITIONS for each in positions)

    def find_obstacles(self, observation: EncoderOutput) -> np.ndarray:
        return find_obstacles(observation, float(self.difference_threshold))

    def infer_states(self, start: EncoderOutput, goal: EncoderOutput) -> tuple[np.ndarray, GoalState]:
        obstacles = np.concatenate([self.find_obstacles(start), self.find_obstacles(goal)])
        return infer_states(self.parts.relations, start, goal, obstacles)

    def find_unexplained_pixels(self, first: EncoderOutput, second: EncoderOutput) -> Tensor:
        """A mask (height, width) of the registered images. It includes the objects that look unusual in `second`."""
        threshold = float(self.difference_threshold)
        altered_mask = find_altered_pixels(second, _ALTERED_THRESHOLD_FACTOR * threshold)
        return (compute_unexplained_difference(first, second) > threshold) | altered_mask

    def explains_difference(self, first: EncoderOutput, second: EncoderOutput) -> bool:
        return not self.find_unexplained_pixels(first, second).any()

    def tensors(self) -> dict[str, Tensor]:
        arrays = {
            f"{name}.{field.name}": getattr(part, field.name)
            for name, part in vars(self.parts).items()
            for field in fields(part)
        }
        return self.state_dict() | {name: torch.from_numpy(np.array(array)) for name, array in arrays.items()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        parts = {
            name: part_type(**{field: each.numpy() for field, each in split_off(tensors, f"{name}.").items()})
            for name, part_type in get_type_hints(FittedParts).items()
        }
        self.parts = FittedParts(**parts)
        self.load_state_dict(tensors)
