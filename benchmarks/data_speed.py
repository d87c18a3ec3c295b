"""The data commands on some datasets and, for each MODEL, planning and acting on the first episode of its dataset.

python benchmarks/data_speed.py DATA[=MODEL]...
"""

import sys
import tempfile
from pathlib import Path

from PIL import Image
from stopwatch import command, seconds, typical

import gengoal


def measure(data: str, model: str, folder: Path) -> None:
    info, shown = command("data", "info", data)[0], command("data", "show", data, "--out", folder / "sheet.png")[0]
    exported, frames = command("data", "export", data, "--out", folder / "out")[0], gengoal.data_info(data).frames
    print(f"{data}, {frames} frames: info {info:.1f} s, show {shown:.1f} s, export {exported:.1f} s")
    if not model:
        return
    agent, episode = gengoal.Agent.from_pretrained(model), gengoal.load_episodes(data)[0]
    start, goal = folder / "start.png", folder / "goal.png"
    Image.fromarray(episode.images[0]).save(start)
    Image.fromarray(episode.images[-1]).save(goal)
    cold = command("plan", "--start", start, "--goal", goal, "--model", model, "--out", folder / "plan.png")[0]
    warm = typical(lambda seed: agent.plan(start, goal, seed).strip(), range(10))
    print(f"  plan: {1000 * warm:.0f} ms, and {cold:.1f} s from a cold start")
    if agent.action_spec.size:
        agent.reset(goal)
        steps = [seconds(agent.select_action, episode.images[t], episode.proprio[t]) for t in range(len(episode) // 2)]
        print(f"  select_action: mean {1000 * sum(steps) / len(steps):.0f} ms, worst {1000 * max(steps):.0f} ms")


if __name__ == "__main__":
    for argument in sys.argv[1:] or sys.exit(__doc__):
        with tempfile.TemporaryDirectory() as temporary:
            measure(*argument.partition("=")[::2], Path(temporary))
