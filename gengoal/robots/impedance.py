"""Operational-space impedance control with null-space posture, after Khatib and VICES.

    wrench = K (x* - x) + D (v* - v)
    torque = J' wrench + N' M (k (q0 - q) - 2 sqrt(k) dq) + bias

K is a true stiffness, in N/m and N m/rad along the base axes: a steady push F deflects the hand by F / K.
D damps each mode critically for the arm's present task-space inertia, and N is the dynamically
consistent null-space projector, so posture puts no force on the hand.
"""

from dataclasses import dataclass
from math import hypot

import numpy as np


@dataclass(frozen=True)
class ArmState:
    """The arm's own n joints, whatever else the scene holds."""

    joints: np.ndarray
    velocities: np.ndarray
    jacobian: np.ndarray
    """(6, n): linear rows, then angular."""
    inertia: np.ndarray
    bias: np.ndarray
    """Gravity and Coriolis torques."""


@dataclass(frozen=True)
class ImpedanceController:
    posture: np.ndarray
    torque_limits: np.ndarray
    max_force: float
    """At the hand, damping included."""
    posture_gain: float = 25.0
    """In 1/s^2, since it is multiplied by the joint inertia."""

    def torques(self, arm: ArmState, error: np.ndarray, twist: np.ndarray, stiffness: np.ndarray) -> np.ndarray:
        """`error` is target minus pose (m, then a rotation vector); `twist` is the target's velocity."""
        jacobian = arm.jacobian
        mobility = np.linalg.solve(arm.inertia, jacobian.T)
        inverse_masses, modes = np.linalg.eigh(jacobian @ mobility)
        # The floor bounds the apparent mass at a singularity.
        root_inertia = (modes / np.sqrt(np.maximum(inverse_masses, 1e-2))) @ modes.T
        half_damping = root_inertia * np.sqrt(stiffness)
        wrench = stiffness * error + (half_damping + half_damping.T) @ (twist - jacobian @ arm.velocities)
        wrench *= self.max_force / max(hypot(*wrench[:3]), self.max_force)

        gain = self.posture_gain
        posture = arm.inertia @ (gain * (self.posture - arm.joints) - 2 * gain**0.5 * arm.velocities)
        felt_at_hand = root_inertia @ (root_inertia @ (mobility.T @ posture))

        torques = jacobian.T @ (wrench - felt_at_hand) + posture + arm.bias
        return torques.clip(-self.torque_limits, self.torque_limits)
