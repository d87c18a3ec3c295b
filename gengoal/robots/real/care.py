"""Keeping an unattended arm going: recovery from faults, a bounded number of times, and rests."""

import logging

import numpy as np

from gengoal.errors import RobotFault
from gengoal.robots.real.robot import RealRobot

log = logging.getLogger("gengoal")


class Caretaker:
    def __init__(self, robot: RealRobot, keep_object: bool = False) -> None:
        """`keep_object` is passed to `RealRobot.start`."""
        self._robot, self._keep_object = robot, keep_object
        self._recoveries, self._rested_at = 0, robot.clock.get_time()

    def tend(self) -> None:
        """Between episodes. It leaves the arm started, or raises why it cannot."""
        robot, file = self._robot, self._robot.file
        due = robot.clock.get_time() - self._rested_at > 60 * file.unattended_work_minutes
        if robot.started and not robot.fault and not due:
            return
        while True:
            try:
                if faulty := robot.fault:
                    self._recover(faulty)
                robot.start(self._keep_object)
                if due or (faulty and file.workspace_rest):
                    self._rest(due)
                    robot.start(self._keep_object)
                return
            except RobotFault as fault:
                if fault is not robot.fault or fault is faulty:  # Recovery itself failed.
                    raise

    def _recover(self, fault: RobotFault) -> None:
        file = self._robot.file
        if not fault.recoverable:
            raise fault
        if self._recoveries >= file.unattended_recoveries:
            raise RobotFault(f"{fault}; that is one fault more than unattended.recoveries = {self._recoveries}")
        self._recoveries += 1
        log.warning("Recovery %d of %d, since %s.", self._recoveries, file.unattended_recoveries, fault)
        if fault.hot:
            self._robot.release()
            self._wait()
        self._robot.recover()

    def _rest(self, long: bool) -> None:
        """Servos are rebooted only at the spot that the file names for it, since the arm sags."""
        spot = self._robot.file.workspace_rest
        if spot:
            self._robot.travel(np.array(spot))
        self._robot.release(reboot=bool(spot) and not self._keep_object)
        if long:
            self._wait()

    def _wait(self) -> None:
        minutes = self._robot.file.unattended_rest_minutes
        log.warning("The arm rests for %g minutes, and then moves again.", minutes)
        self._robot.clock.sleep(60 * minutes)
        self._rested_at = self._robot.clock.get_time()
