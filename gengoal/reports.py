"""What a training run says of itself: `report.json` and `report.html` in the model's folder."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from html import escape
from pathlib import Path

from PIL import Image

from gengoal.counting import counted
from gengoal.errors import InputError
from gengoal.files import replacing
from gengoal.pictures import data_url

REPORT, PAGE = "report.json", "report.html"


@dataclass(frozen=True)
class ActionError:
    """Mean absolute errors, in standard deviations of the actions, given the true pictures."""

    frames: int
    policy: float
    repeat: float
    """Of sending the last action again."""
    policy_chunk: float
    """Over the next six actions, as is the next."""
    repeat_chunk: float


@dataclass(frozen=True)
class SubgoalError:
    """How far from the states that episodes passed through are those made from their first and last pictures."""

    episodes: int
    unit: str
    generated: float
    interpolation: float
    nearest_neighbour: float
    """Of the states of the training episode that starts and ends most alike."""
    beats_interpolation: int
    """In how many episodes."""
    beats_nearest_neighbour: int


@dataclass(frozen=True)
class VideoError:
    """Root mean square pixel errors, from 0 to 1, of videos predicted from first frames and instructions."""

    episodes: int
    refused: int
    """Of those episodes. A refusal is scored as a video in which nothing moves."""
    predicted: float
    copied: float
    """Of showing the first frame throughout."""


@dataclass(frozen=True)
class Report:
    encoder: str
    method: list[str]
    """What was chosen, and why."""
    episodes: int
    held_out: list[str]
    actions: ActionError | None
    subgoals: SubgoalError | None
    problems: list[str]
    video: VideoError | None = None

    def __str__(self) -> str:
        lines = [
            "; ".join(self.method),
            f"{self.episodes} episodes learned from, {len(self.held_out)} held out",
        ]
        if a := self.actions:
            lines.append(
                f"next action: error {a.policy:.3f}, against {a.repeat:.3f} for repeating the last ({a.frames} frames)"
            )
            lines.append(f"next six actions: error {a.policy_chunk:.3f}, against {a.repeat_chunk:.3f}")
        if s := self.subgoals:
            lines.append(
                f"subgoals: error {s.generated:.3f}, against {s.interpolation:.3f} for interpolation and "
                f"{s.nearest_neighbour:.3f} for the nearest neighbour ({counted(s.episodes, 'episode')}; {s.unit})"
            )
        elif self.held_out:
            lines.append("subgoals: not scored, since the held-out episodes are single moves or aimless play")
        else:
            lines.append("nothing is scored; that takes five episodes, or --held-out")
        if v := self.video:
            lines.append(
                f"predicted videos: error {v.predicted:.4f}, against {v.copied:.4f} for copying the first frame "
                f"({counted(v.episodes, 'episode')}, {v.refused} refused)"
            )
        return "\n".join(lines)

    def save(self, folder: Path, strips: Sequence[tuple[str, Image.Image]]) -> None:
        """`strips` are captioned pictures of plans."""
        figures = "".join(
            f'<h3>{escape(name)}</h3><img alt="A plan" src="{data_url(strip)}">' for name, strip in strips
        )
        problems = "".join(f"<li>{escape(problem)}</li>" for problem in self.problems)
        page = f"""<!doctype html><html lang="en"><meta charset="utf-8"><title>Training report</title>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>body{{font:15px/1.4 system-ui,sans-serif;max-width:1080px;margin:1.5em auto}}img{{max-width:100%}}</style>
<h1>Training report</h1>{"".join(f"<p>{escape(line)}</p>" for line in str(self).splitlines())}
<p>Low errors on recordings do not show that the robot succeeds. Only trying it does.</p>
{"<h2>Plans for held-out episodes, each above what happened</h2>" * bool(figures)}{figures}
{f"<h2>Problems in the data</h2><ul>{problems}</ul>" * bool(problems)}</html>"""
        for name, text in ((REPORT, json.dumps(asdict(self), indent=2)), (PAGE, page)):
            with replacing(folder / name) as unfinished:
                unfinished.write_text(text, "utf-8", "replace")


def read_report(folder: str | os.PathLike[str]) -> Report:
    """Of the run that made the model in `folder`."""
    try:
        fields = json.loads((Path(folder) / REPORT).read_bytes())
        kinds = {"actions": ActionError, "subgoals": SubgoalError, "video": VideoError}
        return Report(**fields | {name: kind(**fields[name]) for name, kind in kinds.items() if fields.get(name)})
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} has no readable training report: {error}") from error
