"""Serves a stand-in arm until Ctrl-C, and writes its arm.toml and a goal.png for it.

cd tests && python -m rigs franka|trossen|bridge FOLDER [TASK]
"""

import sys
import time
from contextlib import suppress
from pathlib import Path

from PIL import Image

from rigs import Rig

if __name__ == "__main__":
    kind, folder, *task = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    with Rig(kind) as rig, suppress(KeyboardInterrupt):
        Image.fromarray(rig.stage(*task)).save(Path(folder, "goal.png"))
        print(f"serving {rig.write(Path(folder, 'arm.toml'))}", flush=True)
        while True:
            time.sleep(1)
