"""Video prediction on real Panda recordings (Ctrl-World's samples), holding out one episode of each instruction.

python benchmarks/real_videos.py SAMPLES/panda_videos [--minutes N]
"""

import argparse
import csv
import json
import tempfile
from collections import defaultdict
from pathlib import Path

import gengoal


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, default=5)
    options, videos = parser.parse_args(), defaultdict(list)
    for note in sorted(options.folder.glob("annotation/val/*.json")):
        videos[json.loads(note.read_bytes())["texts"][0]].append(options.folder / "videos/val" / note.stem / "0.mp4")
    held = [paths[1] for paths in videos.values() if len(paths) > 1]
    with tempfile.TemporaryDirectory() as work, Path(work, "said.csv").open("w", newline="") as table:
        csv.writer(table).writerows((path.absolute(), text) for text, paths in videos.items() for path in paths)
        table.flush()
        data = [paths[0] for paths in videos.values()]
        gengoal.train(data, Path(work, "model"), instructions=table.name, held_out=held, minutes=options.minutes)
        print(gengoal.read_report(Path(work, "model")))


if __name__ == "__main__":
    main()
