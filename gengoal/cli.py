"""The command line's options and exit statuses. It imports nothing heavy until a command runs."""

import argparse
import io
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from gengoal import commands
from gengoal.errors import InputError, MissingLibraryError, RobotFault, Signalled

_OPTIONS: dict[str, dict[str, Any]] = {
    "--robot": {"required": True, "help": "sim-panda, sim-widowx, a real arm's FILE.toml, or gym:ENV_ID"},
    "--scene": {"default": "bench", "help": "bench (default), kitchen, workshop, sweep, wipe, lab[-N] or random[-N]"},
    "--generator": {"default": "cvae", "help": "cvae (default), diffusion, levels, interpolation or unconditional"},
    "--model": {"help": "a folder or a Hugging Face id (default: a bundled model)"},
    "--seed": {"type": int, "default": 0, "help": "default: 0"},
    "--json": {"action": "store_true", "help": "print one JSON object"},
    "--workers": {"type": int, "help": "processes (default: one a core)"},
}
_GOALS: dict[str, dict[str, Any]] = {
    "--goal": {"type": Path, "help": "a picture of how things should be"},
    "--instruction": {"metavar": "TEXT", "help": "what to do, in English"},
    "--editor": {"help": "an image editor's folder or Hugging Face id, to draw the instruction's goal"},
    "--demo": {"type": Path, "metavar": "VIDEO", "help": "one video of the task, from the same camera"},
}
_READING: dict[str, dict[str, Any]] = {
    "--camera": {"action": "append", "help": "the scene camera or, in a plain folder, a pattern such as '*/0.mp4'"},
    "--instructions": {"type": Path, "metavar": "CSV", "help": "a table of file and instruction"},
    "--actions": {
        "help": "what unknown actions mean: bridge, droid, robosuite, a robot's name or file, or a JSON file"
    },
}
_DATA = "datasets: folders, files, patterns or Hugging Face ids"


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.replace(":", ",").split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers such as 3,1") from None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def _command(group: Any, name: str, handler: Any, summary: str, *shared: str) -> argparse.ArgumentParser:
    parser = group.add_parser(name, help=summary, description=summary)
    parser.set_defaults(handler=handler)
    for option in shared:
        parser.add_argument(option, **(_OPTIONS | _GOALS | _READING)[option])
    return parser


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="gengoal", description="Get a robot arm from one photo to another.")
    group = parser.add_subparsers(required=True, metavar="COMMAND")

    plan = _command(
        group,
        "plan",
        commands.plan,
        "draw the subgoals from a picture to a goal",
        *_GOALS,
        "--model",
        "--generator",
        "--seed",
        "--json",
    )
    plan.add_argument("--start", required=True, type=Path, help="a picture of how things are")
    plan.add_argument("--out", type=Path, default="plan.png", help="the strip (default: plan.png)")

    imagine = _command(
        group,
        "imagine",
        commands.imagine,
        "draw goals that the arm could reach, or a video of an instruction",
        "--instruction",
        "--editor",
        "--model",
        "--seed",
    )
    imagine.add_argument("--start", required=True, type=Path, help="a picture of how things are")
    imagine.add_argument("--count", type=int, help="how many goals (default: 14)")
    imagine.add_argument("--generator", help="diffusion (default, if the model has it) or cvae")
    imagine.add_argument("--out", type=Path, help="default: goals.png, or video.gif for an instruction")

    run = _command(
        group, "run", commands.run, "film an arm going for a goal", "--robot", *_GOALS, "--scene", "--model", "--seed"
    )
    run.add_argument("--task", help="sets the start, and the goal unless one is given (default: the example's)")
    run.add_argument("--out", type=Path, default="run.mp4", help=".mp4 or .gif (default: run.mp4)")
    run.add_argument("--dry-run", action="store_true", help="print the first commands, and send none")

    _command(group, "doctor", commands.doctor, "check a real arm without moving it", "--robot", "--model", "--json")
    snap = _command(
        group, "snap", commands.snap, "save the camera's picture", "--robot", "--scene", "--model", "--seed"
    )
    snap.add_argument("--out", type=Path, default="goal.png", help="a new file (default: goal.png)")

    score = _command(group, "eval", commands.evaluate, "measure success on a scene's tasks", *_OPTIONS)
    score.add_argument("--episodes", type=int, default=50, help="of each task (default: 50)")
    score.add_argument(
        "--planner", default="mppi", help="mppi (default), none for the policy alone, or random for random actions"
    )
    score.add_argument("--task", action="append", help="only this task; may be repeated")
    score.add_argument("--disturb", action="store_true", help="move one of the task's objects halfway through")
    score.add_argument(
        "--alter", action="append", help="lighting, shadows, jpeg, camera or all, unlike in training; may be repeated"
    )

    collect = _command(
        group,
        "collect",
        commands.collect,
        "record scripted or teleoperated demonstrations",
        "--robot",
        "--scene",
        "--seed",
        "--workers",
    )
    collect.add_argument("--episodes", required=True, type=int, help="how many the folder should hold")
    collect.add_argument("--out", required=True, type=Path, help="a new folder, or one to finish")
    collect.add_argument(
        "--teleop",
        nargs="?",
        const="keyboard",
        metavar="CONTROL",
        help="steer by keyboard (default), gamepad or spacemouse",
    )

    train = _command(group, "train", commands.train, "learn a model from episodes", "--seed", *_READING)
    train.add_argument("data", nargs="+", help=_DATA)
    train.add_argument("--out", required=True, type=Path, help="a new folder, or one to resume")
    train.add_argument("--init", help="a model to fine-tune, of any scene and actions")
    train.add_argument("--minutes", type=float, help="wall-clock budget (default: 20, or 5 with --init)")
    train.add_argument("--wrist-camera", action="append", help="a camera that the policy also sees; may be repeated")
    train.add_argument(
        "--weights", type=_numbers, help="each dataset's share of the batches, as 3,1 (default: by size)"
    )
    train.add_argument(
        "--encoder", help="objects, keypoints, pretrained, pixels or an installed one (default: chosen from the data)"
    )
    train.add_argument("--held-out", metavar="DATA", help="episodes for the report (default: a share of the data)")
    train.add_argument("--held-out-share", type=float, metavar="SHARE", help="default: 0.1, and at most 100 episodes")
    train.add_argument("--skip-nan", action="store_true", help="leave out episodes with NaNs, which are else refused")
    train.add_argument("--language-only", action="store_true", help="learn only the instructions, for the --init model")
    train.add_argument("--text-encoder", help="a folder or Hugging Face id (default: all-MiniLM-L6-v2)")
    train.add_argument("--devices", type=int, default=1, help="GPUs or CPU processes on each machine (default: 1)")
    train.add_argument("--nodes", type=int, default=1, help="machines that share the --out folder (default: 1)")

    editor = _command(
        group,
        "train-editor",
        commands.train_editor,
        "fine-tune an image editor on episodes",
        "--seed",
        "--camera",
        "--instructions",
    )
    editor.add_argument("data", nargs="+", help=_DATA)
    editor.add_argument("--editor", required=True, help="an InstructPix2Pix pipeline's folder or Hugging Face id")
    editor.add_argument("--out", required=True, type=Path, help="a new folder, or one to resume")
    editor.add_argument("--minutes", type=float, default=20, help="wall-clock budget (default: 20)")
    editor.add_argument("--side", type=int, help="pixels along the pictures' longer side (default: the editor's own)")

    explore = _command(
        group, "explore", commands.explore, "improve by practice, unattended", "--robot", "--scene", "--model", "--seed"
    )
    explore.add_argument("--episodes", required=True, type=int, help="how many the folder should hold, trials included")
    explore.add_argument("--out", required=True, type=Path, help="a new folder, or one to resume")
    explore.add_argument("--goal", type=Path, help="practise going to this picture and back, not generated goals")
    explore.add_argument("--instruction", action="append", metavar="TEXT", help="practise this; may be repeated")
    explore.add_argument("--instructions", type=Path, metavar="FILE", help="practise these, one a line")
    explore.add_argument("--goals", help="cvae (default), diffusion, uniform (diffusion, unranked) or random (actions)")
    explore.add_argument("--workers", type=int, help="simulated arms on Ray (default: one arm, in this process)")
    explore.add_argument("--address", help="HOST:PORT of a Ray cluster for the workers (default: start one here)")

    data = group.add_parser("data", help="look at datasets").add_subparsers(required=True, metavar="COMMAND")
    info = _command(data, "info", commands.data_info, "count episodes and list their problems", "--json", *_READING)
    show = _command(data, "show", commands.data_show, "draw a contact sheet with plots of the actions", *_READING)
    show.add_argument("--episodes", type=int, default=6, help="how many (default: 6)")
    show.add_argument("--out", type=Path, default="episodes.png", help="the sheet (default: episodes.png)")
    export = _command(data, "export", commands.data_export, "write episodes as a LeRobot v3.0 dataset", *_READING)
    export.add_argument("--out", required=True, type=Path, help="a new folder")
    export.add_argument("--fps", type=int, help="the rate, if the files give none (default: 10)")
    export.add_argument("--lossy", action="store_true", help="far smaller videos that any player opens")
    for command in (info, show, export):
        command.add_argument("data", nargs="+", help=_DATA)
    return parser


def _raise_signalled(number: int, frame: object) -> NoReturn:
    raise Signalled(number)


@contextmanager
def _handle_termination_signals() -> Iterator[None]:
    """Make SIGTERM and SIGHUP unwind the stack as Ctrl-C does, unless they are ignored, as under nohup."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if is_main_thread and signal.getsignal(n) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, _raise_signalled)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def main(arguments: Sequence[str] | None = None) -> int:
    warnings.filterwarnings("ignore", module="PIL")  # Of odd tags and palettes, in pictures that are read all the same.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A file's name need not fit the terminal's encoding.
    try:
        options = _parser().parse_args(arguments)
        with _handle_termination_signals():
            return options.handler(options)
    except (InputError, MissingLibraryError, OSError) as error:
        print("gengoal:", " ".join(str(error).split()), file=sys.stderr)
        return commands.BAD_INPUT
    except RobotFault as fault:
        print("gengoal: stopped:", fault, file=sys.stderr)
        return commands.ROBOT_FAULT
    except KeyboardInterrupt as stop:
        number = signal.Signals(stop.args[0] if isinstance(stop, Signalled) else signal.SIGINT)
        cause = "Ctrl-C" if number == signal.SIGINT else number.name
        print(f"gengoal: interrupted by {cause}; collect, train and explore resume when repeated", file=sys.stderr)
        return 128 + number
