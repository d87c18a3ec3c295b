"""Get a robot arm from a photo of how things are to a photo of how they should be."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gengoal import explore
    from gengoal.actions import ActionSpec
    from gengoal.agent import Agent
    from gengoal.checkup import doctor
    from gengoal.collection import collect
    from gengoal.data import load_episodes
    from gengoal.data.episode import Episode
    from gengoal.data.export import data_export
    from gengoal.data.info import data_info
    from gengoal.data.show import data_show
    from gengoal.encoders.patches import PatchEncoder
    from gengoal.errors import InputError, RobotFault
    from gengoal.evaluation import evaluate
    from gengoal.goals import Demonstration, EditedGoal, GoalSource, Instruction
    from gengoal.imagining import imagine, predict
    from gengoal.plans import Plan
    from gengoal.protocols import Observation, SafetyLimits
    from gengoal.reports import read_report
    from gengoal.robots.real.robot import open_robot
    from gengoal.running import run
    from gengoal.snapping import snap
    from gengoal.training.editor import train_editor
    from gengoal.training.pipeline import train

__all__ = [
    "ActionSpec",
    "Agent",
    "Demonstration",
    "EditedGoal",
    "Episode",
    "GoalSource",
    "InputError",
    "Instruction",
    "Observation",
    "PatchEncoder",
    "Plan",
    "RobotFault",
    "SafetyLimits",
    "collect",
    "data_export",
    "data_info",
    "data_show",
    "doctor",
    "evaluate",
    "explore",
    "imagine",
    "load_episodes",
    "open_robot",
    "predict",
    "read_report",
    "run",
    "snap",
    "train",
    "train_editor",
]

_HOMES = {
    "ActionSpec": "actions",
    "Agent": "agent",
    "Demonstration": "goals",
    "EditedGoal": "goals",
    "Episode": "data.episode",
    "GoalSource": "goals",
    "InputError": "errors",
    "Instruction": "goals",
    "Observation": "protocols",
    "PatchEncoder": "encoders.patches",
    "Plan": "plans",
    "RobotFault": "errors",
    "SafetyLimits": "protocols",
    "collect": "collection",
    "data_export": "data.export",
    "data_info": "data.info",
    "data_show": "data.show",
    "doctor": "checkup",
    "evaluate": "evaluation",
    "imagine": "imagining",
    "load_episodes": "data",
    "open_robot": "robots.real.robot",
    "predict": "imagining",
    "read_report": "reports",
    "run": "running",
    "snap": "snapping",
    "train": "training.pipeline",
    "train_editor": "training.editor",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import gengoal` loads neither torch nor MuJoCo."""
    if name == "explore":
        return import_module("gengoal.explore")
    if name not in _HOMES:
        raise AttributeError(f"module 'gengoal' has no attribute {name!r}")
    return getattr(import_module(f"gengoal.{_HOMES[name]}"), name)
