"""A model whose state is a keypoint for each object."""

from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gengoal.affordance.cvae import CvaeGenerator
from gengoal.affordance.diffusion import DiffusionGenerator
from gengoal.affordance.generator import GoalGenerator
from gengoal.affordance.rivals import Rival
from gengoal.encoders.alignment import Alignment
from gengoal.encoders.cutouts import paint_cutouts
from gengoal.encoders.decoder import StateDecoder
from gengoal.encoders.familiarity import Familiarity
from gengoal.encoders.general import GeneralEncoder
from gengoal.encoders.keypoints import KeypointEncoder, Percept
from gengoal.encoders.odometry import Odometry
from gengoal.encoders.painting import paint
from gengoal.encoders.registration import Registrar, moved_back, stands_still
from gengoal.errors import InputError
from gengoal.experience import Experience
from gengoal.learned import Learned, ModelConfig, seeded, split_off
from gengoal.policies.chunks import KeypointPolicy, Policy, WaypointPolicy
from gengoal.policies.critic import ReachabilityCritic
from gengoal.policies.play_policy import PlayPolicy
from gengoal.policies.posture import Posture
from gengoal.states import PIXEL, SHAPE, StateSpace, jitter

_REHEARSAL, _REHEARSAL_FRAMES = "rehearsal.", 10_000


class Model(Learned):
    def __init__(self, config: ModelConfig, seed: int = 0) -> None:
        super().__init__(config, seed)
        with seeded(seed):
            general, sizes = config.general, (config.arm_size, config.action_spec.size, config.wrist_size)
            self.space = StateSpace(config.objects, SHAPE * general)
            self.encoder = GeneralEncoder(sizes[0]) if general else KeypointEncoder(config.objects, sizes[0])
            self.decoder = None if general else StateDecoder(config.objects, config.camera.view_size)
            self.affordance = CvaeGenerator(self.space)
            self.diffusion: DiffusionGenerator | None = DiffusionGenerator(self.space)
            self.critic = ReachabilityCritic(self.space)
            kind = WaypointPolicy if general else PlayPolicy if config.play else KeypointPolicy
            self.policy: Policy = kind(self.space, *sizes)
            self.registrar = Registrar(config.camera.encoder_size) if config.registered else None
        self.rehearsal: Experience | None = None
        """A sample of what it was trained on, which practice mixes with new experience."""
        self.familiarity = Familiarity(config.camera.encoder_size)
        self.odometry = Odometry(config.arm_size, config.action_spec.size)
        self.posture = Posture(config.arm_size)
        self.alignment = Alignment(config.objects) if config.aligned else None
        self.rivals: dict[str, Rival] = {}
        """Those that have been asked for. They are not stored."""
        self.eval()

    @property
    def broad(self) -> bool:
        """Whether it takes any table as it comes, and keeps to no scene."""
        return isinstance(self.encoder, GeneralEncoder) and not self.encoder.adopted

    @property
    def generators(self) -> dict[str, GoalGenerator]:
        return {"cvae": self.affordance} | ({"diffusion": self.diffusion} if self.diffusion else {})

    def generator(self, name: str) -> GoalGenerator:
        if name not in self.generators:
            advice = "; `gengoal train DATA --init MODEL` adds it" if name == "diffusion" else ""
            raise InputError(f"this model's generators are {', '.join(self.generators)}, not {name!r}{advice}")
        return self.generators[name]

    def take_registrar(self, registrar: Registrar | None) -> None:
        self.config, self.registrar = replace(self.config, registered=registrar is not None), registrar

    def add_diffusion(self) -> DiffusionGenerator:
        self.diffusion = self.diffusion or Model(self.config).diffusion
        assert self.diffusion
        self.diffusion.space = self.space
        return self.diffusion

    def keep_for_rehearsal(self, experience: Experience, rng: np.random.Generator) -> None:
        self.rehearsal = experience.sample(_REHEARSAL_FRAMES, rng)

    @torch.no_grad()
    def adopting(self, picture: Image.Image) -> "Model":
        """A copy that, if this is a broad prior, keeps to the pictured scene and its objects."""
        twin, camera = self.copy(), self.config.camera
        if isinstance(twin.encoder, GeneralEncoder) and twin.broad:
            image = twin.pixels(camera.fit(picture, camera.encoder_size)[None])
            seen = twin.encoder(image)
            twin.encoder.adopt(seen)
            twin.familiarity.adopt(image, seen)
        return twin

    def paint(self, picture: Image.Image, start: Tensor, states: Tensor) -> list[Image.Image]:
        """`picture`, which shows `start`, changed to show each of `states`."""
        shown = self.placed(picture, torch.cat([start[None], states]))
        start, states = shown[0], shown[1:]
        return paint(self.decoder, picture, start, states) if self.decoder else paint_cutouts(picture, start, states)

    def placed(self, picture: Image.Image, states: Tensor) -> Tensor:
        """Where in that picture each of `states` would show."""
        states, camera = self.in_picture(states), self.config.camera
        if not self.registrar:
            return states
        return jitter(
            states, PIXEL * self.registrar.steady(self.pixels(camera.fit(picture, camera.encoder_size)[None]), None)
        )

    def in_picture(self, states: Tensor) -> Tensor:
        return self.alignment.in_picture(states) if self.alignment else states

    def perceive(
        self, frames: np.ndarray, like: Percept | None = None, last: Percept | None = None
    ) -> tuple[Percept, Tensor]:
        """What frames of the encoder's size show, and how strange each is.

        `like` is of the same scene, and `last` is what the frame before showed.
        """
        anchor = last and last.anchor
        seen, images = self._registered(self.pixels(frames), like, anchor)
        strangeness = self.familiarity(images, seen)
        if self.registrar and seen.anchor is not anchor and seen.shift is not None and seen.shift.any():
            strangeness = strangeness + 2 * self.registrar.still_off(images)
        return self._aligned(seen), strangeness

    def see(self, images: Tensor) -> Percept:
        return self._aligned(self._registered(images)[0])

    def _registered(
        self, images: Tensor, like: Percept | None = None, anchor: Percept | None = None
    ) -> tuple[Percept, Tensor]:
        """What the pictures would show had the camera not been nudged, and those pictures.

        A shift that two pictures have agreed on is not measured again while the keypoints stand still.
        """
        looks, known = (like.looks, like.shift) if like else (None, None)
        if not self.registrar:
            return self.encoder(images, looks), images

        def undoing(shift: Tensor) -> tuple[Percept, Tensor]:
            moved = moved_back(images, whole := shift.round())
            return replace(self.encoder(moved, looks, (shift - whole)[:, None] * PIXEL), shift=shift), moved

        seen = None
        if anchor and anchor.shift is not None and known is not None and anchor.shift.equal(known[-1:]):
            seen, moved = undoing(anchor.shift)
            if stands_still(seen, anchor):
                return replace(seen, anchor=anchor), moved
        shift = self.registrar.steady(images, known)
        if not seen or seen.shift is None or not shift.equal(seen.shift):
            seen, moved = undoing(shift)
        return replace(seen, anchor=seen), moved

    def _aligned(self, seen: Percept) -> Percept:
        return self.alignment(seen) if self.alignment else seen

    def tensors(self) -> dict[str, Tensor]:
        kept = self.rehearsal.cast(torch.half).tables() if self.rehearsal else {}
        return self.state_dict() | {_REHEARSAL + name: table for name, table in kept.items()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        kept = split_off(tensors, _REHEARSAL)
        self.rehearsal = Experience.of(**kept).cast(torch.float32) if kept else None
        if "diffusion.ways" not in tensors:
            self.diffusion = None
        self.load_state_dict(tensors)
