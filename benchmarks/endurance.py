"""Do memory and time per episode stay level over a long exploration? Linux only.

python benchmarks/endurance.py OUT [--episodes 5000] [--goals SOURCE]
"""

import argparse
import resource
import threading
import time
from pathlib import Path

import gengoal

STRETCH = 500


def watch(out: Path, episodes: int) -> None:
    began = time.monotonic()
    for last in range(STRETCH - 1, episodes, STRETCH):
        while not (out / f"episode_{last:07d}.npz").exists():
            time.sleep(0.1)
        megabytes = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6
        print(
            f"{last + 1:6} episodes: {(time.monotonic() - began) / STRETCH:.3f} s each, {megabytes:.0f} MB", flush=True
        )
        began = time.monotonic()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("out", type=Path)
    parser.add_argument("--episodes", type=int, default=5000)
    parser.add_argument("--goals")
    options = parser.parse_args()
    watcher = threading.Thread(target=watch, args=(options.out, options.episodes), daemon=True)
    watcher.start()
    print(
        gengoal.explore.run("sim-panda", options.episodes, options.out, scene="kitchen", seed=2001, goals=options.goals)
    )
    watcher.join()
