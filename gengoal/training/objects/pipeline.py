"""The sequence of steps from episodes to an `ObjectModel`."""

import json
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
from torch import nn

from gengoal.configs import ObjectModelConfig, TrainConfig
from gengoal.encoders.detector import HARMONICS, ObjectDetector
from gengoal.encoders.hand_estimator import HandEstimator
from gengoal.encoders.naming import OBJECTS
from gengoal.encoders.object_encoder import ObjectEncoder
from gengoal.encoders.sprites import SpriteDecoder
from gengoal.encoders.table_view import TableView
from gengoal.errors import InputError
from gengoal.files import replacing
from gengoal.latent import LatentSpace
from gengoal.learned import seeded
from gengoal.object_model import FittedParts, ObjectModel
from gengoal.pictures import save_picture
from gengoal.policies.action_scale import ActionScale
from gengoal.policies.hand import HandModel
from gengoal.records import parse_record
from gengoal.training.body import config_for
from gengoal.training.draws import Batches
from gengoal.training.loop import fit
from gengoal.training.objects import calibration
from gengoal.training.objects.camera_fit import fit_camera, is_contact_changed
from gengoal.training.objects.decoder_training import (
    DecoderObjective,
    generate_decoder_batches,
    initialize_decoder,
    label_arm_masks,
)
from gengoal.training.objects.demonstrations import Demonstrations, load_demonstrations, load_fingertips, read_commands
from gengoal.training.objects.detector_training import DetectorObjective, generate_detector_batches
from gengoal.training.objects.generator_training import generate_move_batches
from gengoal.training.objects.hand_estimation import OdometryObjective, generate_odometry_batches, load_trajectories
from gengoal.training.objects.hand_fit import convert_to_cells, scale_yaw
from gengoal.training.objects.identities import (
    IdentityEncoder,
    cluster_embeddings,
    embed_contacts,
    generate_identity_batches,
    select_yaw_scale,
)
from gengoal.training.objects.keyframes import MIN_CHANGE, fit_background, register_frames
from gengoal.training.objects.policy_fit import fit_policy, select_lookout_poses
from gengoal.training.objects.pseudo_labels import (
    PseudoLabels,
    detect_keyframes,
    label_all_objects,
    label_grasped_objects,
)
from gengoal.training.objects.relation_fit import fit_critic, fit_relations
from gengoal.training.objects.requirements import HandData, calibrate_actions, require_segments
from gengoal.training.objects.segmentation import Contacts
from gengoal.training.objects.symmetry import measure_phase_outliers, select_symmetry
from gengoal.training.objects.validation import validate_model
from gengoal.training.phases import Phase
from gengoal.training.run import Run

MISSED_IMAGE = "missed.png"
_MIN_EXPLAINED_SHARE, _VALIDATION_SEGMENTS = 0.5, (5, 100)


@dataclass(frozen=True)
class _Trainer:
    """The steps that train a network. Each resumes from its checkpoint."""

    run: Run
    config: TrainConfig

    def fit_module(self, name: str, module: nn.Module, batches: Batches, step_count: int) -> None:
        is_decoder, schedule = isinstance(module, DecoderObjective), self.run.schedule
        rate = self.config.decoder_learning_rate if is_decoder else self.config.learning_rate
        phase = Phase(
            name, 0, step_count, step_count, 0, rate, self.config.weight_decay * (not is_decoder), not is_decoder
        )
        fit(module, batches, phase, step_count, folder=schedule.folder, progress=schedule.progress, team=schedule.team)

    def train_hand_estimator(self, actions: ActionScale) -> HandEstimator:
        with seeded(self.config.seed):
            estimator, data = HandEstimator(), self.run.data.acted
        batches = generate_odometry_batches(estimator, data, read_commands(data, actions), self.run.rng(6))
        self.fit_module("hand", OdometryObjective(estimator), batches, self.config.hand_steps)
        return estimator

    def identify_objects(self, view: TableView, keyframes: np.ndarray, contacts: Contacts) -> np.ndarray:
        with seeded(self.config.seed):
            encoder = IdentityEncoder()
        batches = generate_identity_batches(view, keyframes, contacts, self.run.rng(0))
        self.fit_module("identity", encoder, batches, self.config.identity_steps)
        return cluster_embeddings(embed_contacts(encoder, view, keyframes, contacts, self.run.common()))

    def bootstrap_detector(
        self, view: TableView, data: Demonstrations, labels: PseudoLabels
    ) -> tuple[ObjectDetector, LatentSpace]:
        """Train on the grasped objects alone, and select each class's symmetry."""
        class_count, config = len(labels.slot_classes), self.config
        masks = np.broadcast_to((data.change_maps > MIN_CHANGE).numpy()[:, None], data.keyframes.shape[:4])
        with seeded(config.seed):
            detector = ObjectDetector(class_count, ObjectModelConfig.detector_width)
        arguments = view, data.keyframes, labels, masks, np.full((class_count, len(HARMONICS)), 0.55), config
        batches = generate_detector_batches(*arguments, self.run.rng(1))
        self.fit_module("bootstrap", DetectorObjective(detector), batches, config.bootstrap_steps)
        outliers = measure_phase_outliers(detector, generate_detector_batches(*arguments, self.run.common()))
        grasp_yaws = [labels.states[labels.slots == each, 0, each, 3] for each in range(class_count)]
        orders, center_yaws = map(np.array, zip(*map(select_symmetry, outliers, grasp_yaws), strict=True))
        return detector, LatentSpace(labels.slot_classes, orders, center_yaws, calibration.DEFAULT_TOLERANCES)

    def refine_detector(
        self, encoder: ObjectEncoder, decoder: SpriteDecoder, data: Demonstrations, labels: PseudoLabels
    ) -> np.ndarray:
        """Train the decoder, and then the detector on all objects and the arm. Returns the arm's masks."""
        view, config, keyframes = encoder.view, self.config, data.keyframes
        initialize_decoder(decoder, view, encoder.background, data, labels)
        batches: Batches = generate_decoder_batches(decoder, view, keyframes, labels, self.run.rng(2))
        self.fit_module("decoder", DecoderObjective(decoder), batches, config.decoder_steps)
        arm_masks = label_arm_masks(decoder, view, keyframes, labels)
        harmonic_mask = encoder.space.symmetry_orders[:, None] == HARMONICS
        batches = generate_detector_batches(view, keyframes, labels, arm_masks, harmonic_mask, config, self.run.rng(3))
        self.fit_module("detector", DetectorObjective(encoder.detector), batches, config.detector_steps)
        return arm_masks


def _load_config(run: Run) -> TrainConfig:
    """A resumed run keeps the step counts that it began with."""
    path = run.folder / "train_config.json"

    def read_fields() -> dict[str, float]:
        if not path.exists():
            with replacing(path) as partial:
                partial.write_text(json.dumps(asdict(TrainConfig(run.request.seed).scale_steps(run.request.minutes))))
        return json.loads(path.read_bytes())

    return parse_record(TrainConfig, run.schedule.team.first(read_fields), path.name)


def _create_model(run: Run, labels: PseudoLabels, config: TrainConfig) -> ObjectModel:
    object_config = ObjectModelConfig(tuple(labels.slot_classes.tolist()), training=config)
    model_config = replace(config_for(run.data, run.targets, 0, encoder=OBJECTS), object_model=object_config)
    calibrate_actions(model := ObjectModel(model_config, config.seed), run)
    return model


def _fit_parts(
    encoder: ObjectEncoder,
    hand: HandModel,
    data: Demonstrations,
    contacts: Contacts,
    classes: np.ndarray,
    arm_masks: np.ndarray,
) -> tuple[FittedParts, PseudoLabels]:
    """All that follows in closed form from the trained detector, and the states that it sees."""
    contact_poses, trajectories = contacts.poses, data.trajectories
    detections, poses = detect_keyframes(encoder, data.keyframes), hand.read_pose(trajectories.proprio)
    correction = calibration.fit_correction(encoder, detections, contact_poses, classes)
    space = calibration.fit_tolerances(encoder.space, detections, contact_poses, classes)
    encoder = replace(encoder, space=space, calibration=replace(encoder.calibration, correction=correction))
    detections = replace(detections, poses=encoder.correct_poses(detections.poses))
    labels = label_all_objects(detections, space, contacts, classes, space.slot_classes)
    contact_points = encoder.view.project_to_image(contact_poses.reshape(-1, 4))
    lookouts = select_lookout_poses(poses[data.keyframe_rows[:, 0]], arm_masks[:, 0], contact_points)
    policy = fit_policy(
        poses, hand.read_closure(trajectories.proprio), trajectories.steps, data.segments, classes, lookouts
    )
    is_lifted = ~np.isnan(policy.carry_heights)
    relations = fit_relations(labels, is_lifted)
    critic = fit_critic(labels, space, relations, is_lifted)
    return FittedParts(
        hand, encoder.background, encoder.view, space, encoder.calibration, relations, critic, policy
    ), labels


def _require_valid(run: Run, model: ObjectModel) -> None:
    """On held-out episodes, or on training episodes if those have too few moves."""
    min_count, max_count = _VALIDATION_SEGMENTS
    for recordings in (run.held, run.data)[not run.held.acted :]:
        trajectories = load_trajectories(recordings, model.actions, model.hand_estimator)
        if len(trajectories.find_segments(model.parts.hand)) >= min_count:
            break
    data = load_demonstrations(run.request, recordings, trajectories, model.parts.hand, max_count)
    validation, name = validate_model(model, data), "held-out" if recordings is run.held else "training"
    run.schedule.say(summary := f"in {name} episodes {validation.describe(model.parts.hand.scales[0])}")
    if validation.is_explained.mean() < _MIN_EXPLAINED_SHARE:
        save_picture(validation.draw_misses(), path := run.request.out / MISSED_IMAGE)
        for checkpoint in run.folder.glob("*.ckpt"):
            checkpoint.unlink()
        raise InputError(f"{summary}; {path} shows some that they miss; give more episodes or --minutes")
    (run.request.out / MISSED_IMAGE).unlink(missing_ok=True)


@torch.no_grad()
def _fit_threshold(run: Run, model: ObjectModel, keyframes: np.ndarray) -> None:
    threshold = calibration.fit_difference_threshold(model.encoder, keyframes, run.common())
    model.difference_threshold.fill_(threshold)


def train_object_model(run: Run, hand_data: HandData) -> ObjectModel:
    config, estimator = _load_config(run), None
    if run.data.proprio is None:
        run.schedule.say("the data has no proprioception, so the hand is tracked in the images and is not turned")
        estimator = _Trainer(run, config).train_hand_estimator(hand_data.actions)
        run = replace(run, data=run.data.acted.sample(config.max_tracked_frames))
    trajectories = load_trajectories(run.data, hand_data.actions, estimator)
    hand = trajectories.fit_hand()
    require_segments(move_count := len(trajectories.find_segments(hand)), run)
    trainer = _Trainer(run, config := config.limit_steps(move_count))
    data = load_demonstrations(run.request, run.data, trajectories, hand, config.max_segments)
    background = fit_background(data.get_frames())
    residuals = register_frames(background, data.get_frames())
    fingertips = load_fingertips(run.request, run.data, data.trajectories, hand)
    camera = fit_camera(data.get_contact_poses(hand)[..., :3], data.change_maps, fingertips)
    view, hand = camera.view, convert_to_cells(hand, camera.origin, camera.cell_size)
    is_changed = is_contact_changed(view, data.get_contact_poses(hand), data.change_maps)
    hand = scale_yaw(hand, select_yaw_scale(view, data.keyframes, Contacts(data.get_contact_poses(hand), is_changed)))
    data = data.select_rows(is_moved := is_changed.max(1))  # A failed grasp changes nothing.
    contacts = Contacts(data.get_contact_poses(hand), is_changed[is_moved])
    require_segments(len(data.segments), run)

    classes = trainer.identify_objects(view, data.keyframes, contacts)
    data, contacts, classes = data.select_rows(classes >= 0), contacts.select_rows(classes >= 0), classes[classes >= 0]
    require_segments(len(data.segments), run)
    detector, space = trainer.bootstrap_detector(view, data, label_grasped_objects(contacts, classes))
    contacts.poses[..., 3] = space.canonicalize_yaws(contacts.poses[..., 3], classes[:, None])
    initial_calibration = calibration.create_calibration(view, contacts.poses, classes, residuals)
    encoder = ObjectEncoder(background, view, space, initial_calibration, detector)
    labels = label_all_objects(detect_keyframes(encoder, data.keyframes), space, contacts, classes)
    run.schedule.say(f"found {len(labels.slot_classes)} objects of {classes.max() + 1} kinds in {len(classes)} moves")

    model = _create_model(run, labels, config)
    model.detector, model.hand_estimator = detector, estimator
    encoder = replace(encoder, space=replace(space, slot_classes=labels.slot_classes))
    arm_masks = trainer.refine_detector(encoder, model.decoder, data, labels)
    model.parts, labels = _fit_parts(encoder, hand, data, contacts, classes, arm_masks)
    _fit_threshold(run, model, data.keyframes)
    run.schedule.team.first(lambda: _require_valid(run, model))
    for index, (name, generator) in enumerate(model.get_generators().items()):
        batches = generate_move_batches(generator, model.parts.space, labels, run.rng(4 + index))
        trainer.fit_module(name, generator, batches, config.generator_steps)
    return model
