"""The acting half of exploration: one arm at one table, choosing a goal and attempting it, episode after episode."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gengoal.affordance.routes import Proposer
from gengoal.affordance.sampling import sample_goals
from gengoal.data.episode import Episode
from gengoal.encoders.keypoints import Percept
from gengoal.encoders.tracking import reconcile
from gengoal.errors import NoPlan, RobotFault
from gengoal.experience import Experience
from gengoal.explore.attempts import Attempt, attempt, finish_carry
from gengoal.explore.executors import BoldExecutor, RandomExecutor
from gengoal.explore.outcomes import Outcome
from gengoal.explore.selection import History, choose_evenly
from gengoal.explore.upkeep import Confirmation, Upkeep, confirm_on_stdin
from gengoal.images import read_picture
from gengoal.language.predictor import Predictor
from gengoal.model import Model
from gengoal.pilots import perceive
from gengoal.policies.executor import Executor
from gengoal.protocols import Episodic, Robot
from gengoal.robots.real.robot import RealRobot
from gengoal.states import ONTO, of_object

GOALS = {"diffusion": "diffusion", "cvae": "cvae", "uniform": "diffusion", "random": "cvae"}
"""Each source of goals, and its generator."""
_DRAWS = 64
_TRIED_INSTRUCTIONS = 12
_PRACTICE_STAGES, _TRIAL_STAGES, _LONG_STAGES = 5, 3, 12


@dataclass(frozen=True)
class Job:
    index: int
    seed: int
    model: Model
    examiner: Model | None
    """In a trial, the model that sets the goal. It is the same for both contenders."""
    goals: str
    history: History
    task: tuple[np.ndarray, np.ndarray] | None
    """For one long task, the goal picture and the first picture."""
    instructions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Result:
    index: int
    episode: Episode
    outcome: Outcome
    experience: Experience | None
    fault: RobotFault | None = None


@dataclass(frozen=True)
class _Goal:
    start: Tensor
    state: Tensor
    picture: np.ndarray
    homeward: bool = False
    instruction: str | None = None


def _beneath(start: Tensor, leads: Tensor, places: Tensor) -> Tensor:
    """For each object and place, the other object that it would be in or on there, or -1."""
    distance = (places[:, None, :2] - start[:, :2]).norm(dim=2) + 9 * (1 - start[:, 2] * places[:, 2:3])
    nearest, which = distance.scatter(1, leads[:, None], 9).min(1)
    return torch.where(nearest < ONTO, which, -1)


def _supports(goal: _Goal, lead: int) -> list[int | None]:
    """What the object is in or on at the start, and in the goal."""
    found = _beneath(goal.start, torch.tensor([lead, lead]), torch.stack([goal.start[lead], goal.state[lead]]))
    return [k if k >= 0 else None for k in found.tolist()]


def _drawn(model: Model, image: np.ndarray, start: Tensor, goal: Tensor) -> _Goal:
    camera = model.config.camera
    picture = read_picture(camera.fit(read_picture(image), camera.view_size))
    return _Goal(start, goal, np.array(model.paint(picture, start, goal[None])[0]))


def _instructed(
    job: Job, image: np.ndarray, state: Tensor, chance: torch.Generator, rng: np.random.Generator
) -> _Goal | None:
    """The end of the video of an instruction at random, among those that would change something."""
    if not job.instructions:
        return None
    predictor = Predictor.of(model := job.examiner or job.model)
    for text in (job.instructions[i] for i in rng.permutation(len(job.instructions))[:_TRIED_INSTRUCTIONS]):
        with suppress(NoPlan):
            end = predictor.predict(model, state, text, chance)[-1]
            if (model.space.gaps(state, end) >= 1).any():
                return replace(_drawn(model, image, state, end), instruction=text)
    return None


class Explorer:
    def __init__(self, robot: Robot, confirm: Confirmation = confirm_on_stdin, keep_object: bool = False) -> None:
        self.robot, self._upkeep = robot, Upkeep(robot, confirm, keep_object)
        self._interrupted_carry: tuple[Executor, Percept] | None = None
        self._homeward = False
        self._last_moves: dict[int, Experience] = {}

    def play(self, job: Job) -> Result:
        """A fault in an episode is dealt with before the next, by when that episode is stored."""
        while True:
            self._upkeep.tend()
            try:
                return self._play(job)
            except RobotFault as fault:
                self._upkeep.record_fault(fault)

    def _clear_gripper(self, rng: np.random.Generator, lost: list[str]) -> None:
        """No episode starts with an object in the gripper, since its first action would drop it."""
        if not self._interrupted_carry:
            return
        executor, seen = self._interrupted_carry
        if isinstance(self.robot, RealRobot):
            if self.robot.is_grasping():
                self.robot.start()
        elif not (isinstance(self.robot, Episodic) and self.robot.over):
            finish_carry(self.robot, executor, seen)
            if executor.carry:
                lost.append("the gripper holds an object that cannot be set down")
                self._upkeep.restore(lost[-1], rng)
        self._interrupted_carry = None

    @torch.inference_mode()
    def _play(self, job: Job) -> Result:
        rng, lost = np.random.default_rng([3, job.seed, job.index]), list[str]()
        chance = torch.Generator().manual_seed(int(rng.integers(2**31)))
        self._clear_gripper(rng, lost)
        while True:
            began = time.monotonic()
            image, seen, state, trouble = self._upkeep.look(job.model)
            if not trouble:
                goal = self._pictured(job, seen, state) if job.task else _instructed(job, image, state, chance, rng)
                if not goal and not job.task:
                    goal = self._generated(job, image, state, chance, rng)
                if goal:
                    break
            lost.append(trouble or "no move is known from how things stand")
            self._upkeep.restore(lost[-1], rng)

        lead = int(job.model.space.lead(goal.start, goal.state))
        # A trial and a long task use the whole agent. Practice hands one move to the policy, and varies its aim.
        long = job.task or goal.instruction
        planner = Proposer(job.model.affordance) if job.examiner or long else None
        kind = Executor if job.examiner else RandomExecutor if job.goals == "random" else BoldExecutor
        stages = _LONG_STAGES if long else _TRIAL_STAGES if job.examiner else _PRACTICE_STAGES
        executor = kind(job.model, goal.start, goal.state, chance, planner, stages)
        if isinstance(executor, BoldExecutor):
            executor.grip = job.history.grip(lead, _supports(goal, lead)[0] is not None)
            executor.ability, executor.last_move = job.history.ability, self._last_moves.get(lead)
        tried = attempt(self.robot, executor, seen, goal.picture)
        outcome = _judge(executor, goal, lead, tried, lost, time.monotonic() - began)
        self._upkeep.note(executor.memory, outcome, tried.fault)
        self._interrupted_carry = (executor, seen) if executor.carry else None
        if tried.experience:
            last = tried.experience[torch.tensor([-1])]
            self._last_moves[int(job.model.space.lead(last.before, last.after))] = last
        # An attempt that failed does not show what its instruction means.
        episode = replace(tried.episode, instruction=goal.instruction if outcome.reached else None)
        return Result(job.index, episode, outcome, tried.experience, tried.fault)

    def _generated(
        self, job: Job, image: np.ndarray, state: Tensor, chance: torch.Generator, rng: np.random.Generator
    ) -> _Goal | None:
        model = job.examiner or job.model
        goals = sample_goals(model.generator(GOALS[job.goals]), model.critic, state, _DRAWS, chance)
        if not goals:
            return None
        leads, targets = goals.leads, of_object(goals.states, goals.leads)
        skills = np.stack([leads, *(_beneath(state, leads, end) >= 0 for end in (state[leads], targets))], 1)
        if job.examiner:
            pick = choose_evenly(skills, rng)
        elif job.goals in ("diffusion", "cvae"):
            pick = job.history.choose(skills, targets[:, :2].numpy(), rng)
        else:
            pick = int(rng.integers(len(goals)))
        return _drawn(model, image, state, goals.states[pick])

    def _pictured(self, job: Job, seen: Percept, state: Tensor) -> _Goal | None:
        """The goal picture and the first picture in turn, passing over one that is how things stand already."""
        assert job.task
        for _ in job.task:
            homeward, self._homeward = self._homeward, not self._homeward
            wanted, _ = perceive(job.model, [read_picture(job.task[homeward])])
            states, cover = torch.stack([state, wanted.state[0]]), torch.cat([seen.arm_cover, wanted.arm_cover])
            start, goal = reconcile(job.model.space, states, cover)
            if (job.model.space.gaps(start, goal) >= 1).any():
                return _Goal(start, goal, job.task[homeward], homeward)
        return None


def _judge(executor: Executor, goal: _Goal, lead: int, tried: Attempt, lost: list[str], seconds: float) -> Outcome:
    space, end, reached = executor.model.space, executor.memory, tried.status == "reached"
    gaps, (off, onto) = space.gaps(end, goal.state), _supports(goal, lead)
    progress = 1 - float(gaps.sum() / space.gaps(goal.start, goal.state).sum())
    faults = 0.25 * max(tried.stages - tried.planned, 0) + 0.15 * float(gaps.max())
    return Outcome(
        lead=lead,
        origin=goal.start[lead, :2].tolist(),
        target=goal.state[lead, :2].tolist(),
        off=off,
        onto=onto,
        reached=reached,
        moved=reached or tried.experience is not None,
        score=max(0.35, 1 - faults) if reached else 0.3 * max(progress, 0.0),
        status=tried.status,
        stages=tried.stages,
        steps=len(tried.episode),
        homeward=goal.homeward,
        lost=lost,
        seconds=seconds,
        fault=str(tried.fault or ""),
    )
