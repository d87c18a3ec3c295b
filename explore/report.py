"""The run's report: one HTML page that needs no other file, no network and no script."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

import torch
from PIL import Image, ImageOps

from gengoal.evaluation import wilson_interval
from gengoal.explore.charts import Point, curves, legend, marks
from gengoal.explore.folder import RunFolder
from gengoal.explore.outcomes import FAULT, Outcome
from gengoal.explore.rounds import PRACTICE, ROUND, is_trial
from gengoal.files import replacing
from gengoal.pictures import data_url
from gengoal.pilots import perceive

REPORT = "report.html"
_CARDS, _MARKS, _ROWS = 8, 600, 20
_ENDINGS = {
    FAULT: "the arm was stopped",
    "reached": "reached",
    "stuck": "not reached",
    "running": "out of time",
    "unreachable": "no plan",
    "unfamiliar_scene": "camera fault",
}
_STYLE = """body{font:15px/1.4 system-ui,sans-serif;max-width:1080px;margin:1.5em auto;padding:0 1em;color:#222}
h1{overflow-wrap:anywhere;margin-bottom:0}h2{margin-bottom:.2em}p{margin:.3em 0}small,figcaption{color:#555}
.pair{display:grid;grid-template-columns:3fr 2fr;gap:2em}@media(max-width:700px){.pair{display:block}}
.cards{display:grid;grid-template-columns:repeat(auto-fill,minmax(250px,1fr));gap:12px}
figure{margin:0;font-size:13px}figure img{width:33.3%}
.legend span{margin-right:1em;white-space:nowrap;display:inline-block}
td,th{padding:2px 14px 2px 0;text-align:left}#summary b{font-size:24px;display:block}
#summary{display:flex;flex-wrap:wrap;gap:1em 3em;margin-top:1em}"""


@dataclass(frozen=True)
class Heading:
    """What the user asked for, in their own words."""

    name: str
    settings: dict[str, object]
    episodes: int


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["".join(f"<th>{escape(name)}</th>" for name in header)]
    lines += ["".join(f"<td>{escape(str(cell))}</td>" for cell in row) for row in rows]
    return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"


def _point(episodes: int, outcomes: Sequence[Outcome]) -> Point:
    wins = sum(outcome.reached for outcome in outcomes)
    return episodes, wins / len(outcomes), *wilson_interval(wins, len(outcomes))


def _learning(folder: RunFolder, episodes: int) -> str:
    starts = range(0, len(folder.outcomes), ROUND)
    practice = [(start, tried) for start in starts if (tried := folder.recent(start + PRACTICE, PRACTICE))]
    series = {
        "new model, in trials": [
            _point(v.challenger * ROUND, v.challenger_trials) for v in folder.verdicts if v.challenger_trials
        ],
        "best earlier model, in trials": [
            _point(v.challenger * ROUND, v.holder_trials) for v in folder.verdicts if v.holder_trials
        ],
        "practice": [_point(start + len(tried), tried) for start, tried in practice],
    }
    note = "<p><small>Goals reached, as the robot's own camera tells. Bands are 95% intervals.</small></p>"
    return f'<section id="learning"><h2>Learning</h2>{note}{curves(series, episodes, "Goals reached")}</section>'


def _coverage(folder: RunFolder) -> str:
    recent = folder.recent(len(folder.outcomes), _MARKS)
    model, camera = folder.model(0), folder.model(0).config.camera
    first = Image.fromarray(camera.fit(folder.first, camera.view_size))
    seen = perceive(model, [first])[0]
    names = [f"object {k + 1}" for k in range(int(seen.tracked.sum()))]
    labels = {k: (x, y) for k, (x, y, present, *_) in enumerate(model.in_picture(seen.state[0]).tolist()) if present}
    aimed = [outcome for outcome in recent if any(outcome.target)]
    states = torch.tensor([[*outcome.target, 1.0] for outcome in aimed]).view(-1, 1, 3)
    places = model.in_picture(states.expand(-1, model.config.objects, -1))[..., :2].tolist()
    points = [
        (outcome.lead, place[outcome.lead], outcome.reached) for outcome, place in zip(aimed, places, strict=True)
    ]
    note = f"<p><small>The last {len(recent)} goals: a dot if reached, a cross if not.</small></p>"
    chart = marks(first, points, labels, "Goals")
    return f'<section id="coverage"><h2>Coverage</h2>{note}{chart}{legend(names)}</section>'


def _skill(outcome: Outcome) -> str:
    supports = (f" {word} {k + 1}" for word, k in (("from", outcome.off), ("to", outcome.onto)) if k is not None)
    return f"move object {outcome.lead + 1}{''.join(supports)}"


def _cards(folder: RunFolder, indices: Sequence[int]) -> str:
    cards = []
    for index in reversed(indices[-_CARDS:]):
        episode, outcome = folder.store.read(folder.store.path(index).name), folder.outcomes[index]
        pictures = {"start": episode.images[0], "goal": episode.goal, "end": episode.images[-1]}
        images = "".join(
            f'<img alt="{name}" src="{data_url(ImageOps.fit(Image.fromarray(picture), (112, 112)))}">'
            for name, picture in pictures.items()
            if picture is not None
        )
        task = episode.instruction or ("back to the first picture" if outcome.homeward else _skill(outcome))
        kind = "Trial" if is_trial(index) else "Practice"
        caption = f"{kind} {index}: {task}; {_ENDINGS.get(outcome.status)} after {outcome.steps} steps"
        cards.append(f"<figure>{images}<figcaption>{escape(caption)}</figcaption></figure>")
    return f'<div class="cards">{"".join(cards)}</div>' if cards else "<p>None yet.</p>"


def render(folder: RunFolder, heading: Heading) -> str:
    outcomes, verdicts = folder.outcomes, folder.verdicts
    indices, running = sorted(outcomes), len(outcomes) < heading.episodes
    failed = [index for index in indices if not outcomes[index].reached]
    lost = folder.lost
    summary = {
        "episodes": f"{len(outcomes)} of {heading.episodes}" if running else len(outcomes),
        "times the model improved": folder.improvements,
        "best model": folder.best,
        "resets or pauses for a lost object": lost.total(),
    }
    recent = folder.recent(len(outcomes), _MARKS)
    tried, won = Counter(map(_skill, recent)), Counter(_skill(outcome) for outcome in recent if outcome.reached)
    trials = [
        (
            v.challenger,
            f"{v.scores[0]:.2f}",
            v.holder,
            f"{v.scores[1]:.2f}",
            "replaces it" if v.promoted else "is dropped",
        )
        for v in verdicts[-_ROWS:]
    ]
    skills = [(skill, tried[skill], won[skill]) for skill in sorted(tried)]
    endings = Counter(_ENDINGS.get(outcomes[index].status) for index in failed)
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
{'<meta http-equiv="refresh" content="20">' * running}<title>{escape(heading.name)}</title><style>{_STYLE}</style>
<h1>{escape(heading.name)}</h1>
<p id="settings">{escape(" · ".join(f"{name}: {value}" for name, value in heading.settings.items()))}</p>
<div id="summary">{"".join(f"<div><b>{value}</b>{name}</div>" for name, value in summary.items())}</div>
<div class="pair">{_learning(folder, max(heading.episodes, len(outcomes)))}{_coverage(folder)}</div>
<section id="goals"><h2>Latest goals</h2><p><small>The start, the goal, and what was reached.</small></p>
{_cards(folder, indices)}</section>
<section id="failures"><h2>Latest failures</h2>{_cards(folder, failed)}
{_table(("In the whole run", "Times"), [*endings.most_common(), *(lost + folder.faults).most_common()])}</section>
<div class="pair"><section id="trials"><h2>Trials</h2>
{_table(("New model", "Score", "Best model", "Score", "The new one"), trials)}</section>
<section id="skills"><h2>Skills</h2>{_table(("Goal", "Tried", "Reached"), skills)}
</section></div></html>
"""


def write_report(folder: RunFolder, heading: Heading) -> None:
    path, page = folder.path / REPORT, render(folder, heading).encode(errors="replace")
    if not path.exists() or path.read_bytes() != page:
        with replacing(path) as partial:
            partial.write_bytes(page)
