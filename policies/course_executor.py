"""The executor, with a course that names its next goal whenever the hand is free."""

from math import inf

from torch import Tensor

from gengoal.affordance.course import Course
from gengoal.affordance.routes import Proposer
from gengoal.errors import NoPlan
from gengoal.policies.executor import Executor


class CourseExecutor(Executor):
    def __init__(self, course: Course, start: Tensor, proposer: Proposer) -> None:
        super().__init__(course.model, start, start, course.chance, proposer, 2 * course.max_moves)
        self.course = course
        self._job: tuple[int, int] | None = None

    def _begin_stage(self) -> None:
        space = self.model.space
        try:
            if (goal := self.course.next(self.memory)) is None:
                self.status = "reached"
                return
        except NoPlan:
            # A knock may have left things as no demonstration has them. The last goal leads back from there.
            if (space.gaps(self.memory, self.goal) < 1).all():
                self.status = "stuck" if self.route else "unreachable"
                return
            goal = self.goal
        if (job := (self.course.at, int(space.lead(self.memory, goal)))) != self._job:
            self._job, self._shortest = job, inf
        self.goal = goal.clone()
        super()._begin_stage()
        if self.status == "reached":  # As near as the policy gets, and yet the step is not done.
            self.status = "stuck"
