"""Time and peak memory of `train` on a dataset and on several times as much.

    python benchmarks/scale.py DATA [TIMES...]

DATA is a folder from `collect`, and the larger ones are links to its episodes. The time budget is all but nothing, so
what is timed is the work that grows with the data: reading, labelling, encoding and cutting into stages.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    source = Path(sys.argv[1]).absolute()
    episodes = sorted(source.glob("episode_*.npz"))
    for times in map(int, sys.argv[2:] or ["1", "10"]):
        with tempfile.TemporaryDirectory(dir=source.parent) as temporary:
            (data := Path(temporary) / "data").mkdir()
            shutil.copy(source / "dataset.json", data)
            for index, episode in enumerate(episodes * times):
                (data / f"episode_{index:07d}.npz").symlink_to(episode)
            command = [
                sys.executable,
                "-m",
                "gengoal",
                "train",
                data,
                "--out",
                data.with_name("model"),
                "--minutes",
                "0.01",
            ]
            began, process = time.monotonic(), subprocess.Popen(command, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.monotonic() - began
            print(
                f"{times * len(episodes)} episodes: {seconds:.0f} s, {usage.ru_maxrss / 2**20:.2f} GB, status {status}",
                flush=True,
            )


if __name__ == "__main__":
    main()
