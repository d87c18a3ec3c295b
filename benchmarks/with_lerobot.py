"""gengoal against the real `lerobot` package, which has an environment of its own.

    python3.12 -m venv runs/lerobot && runs/lerobot/bin/pip install "lerobot[dataset]"
    python benchmarks/with_lerobot.py runs/lerobot/bin/python check|speed

`check` has each read what the other wrote. `speed` times both on datasets that lerobot wrote with its defaults.
This file also runs in lerobot's environment, so each side imports its own libraries where it needs them.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

CAMERA, BATCH, SECONDS = "observation.images.scene", 64, 15
WORK = Path("runs/with-lerobot")


def lerobot_writes(arrays: str, root: str, kind: str, width: str, height: str) -> None:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset
    from PIL import Image

    data, size = dict(np.load(arrays)), (int(width), int(height))
    features = {CAMERA: {"dtype": kind, "shape": (size[1], size[0], 3), "names": ["height", "width", "channels"]}}
    features |= {key: {"dtype": "float32", "shape": (4,), "names": None} for key in ("action", "observation.state")}
    dataset = LeRobotDataset.create("local/data", 5, features, root, use_videos=kind == "video")
    for frame, action, state, episode, last in zip(*data.values(), strict=True):
        picture = np.asarray(Image.fromarray(frame).resize(size))
        dataset.add_frame({CAMERA: picture, "action": action, "observation.state": state, "task": f"task {episode}"})
        if last:
            dataset.save_episode()
    dataset.finalize()


def lerobot_reads(root: str, arrays: str) -> None:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    dataset = LeRobotDataset("local/data", root)
    rows = [dataset[index] for index in range(len(dataset))]
    frames = np.stack([(row[CAMERA] * 255).round().byte().permute(1, 2, 0) for row in rows])
    tables = {
        key: np.stack([row[key] for row in rows]) for key in ("action", "observation.state", "episode_index", "task")
    }
    np.savez(arrays, frames=frames, **tables)


def lerobot_rate(root: str) -> None:
    """Its best, over its two decoders and up to one worker a core."""
    from lerobot.datasets.lerobot_dataset import LeRobotDataset
    from torch.utils.data import DataLoader, RandomSampler

    rates = {}
    for backend in ("torchcodec", "pyav"):
        dataset = LeRobotDataset("local/data", root, video_backend=backend, return_uint8=True)
        for workers in (os.cpu_count(), 0):  # Forked workers must not inherit open decoders.
            rates[backend, workers] = rate(
                iter(DataLoader(dataset, BATCH, sampler=RandomSampler(dataset, True, 10**7), num_workers=workers))
            )
    print(f"  LeRobotDataset: {max(rates.values()):,.0f} frames/s with {max(rates, key=rates.get)}")


def rate(batches) -> float:
    next(batches)
    began, count = time.perf_counter(), 0
    while time.perf_counter() - began < SECONDS:
        next(batches)
        count += BATCH
    return count / (time.perf_counter() - began)


def theirs(python: str, *arguments: object) -> None:
    done = subprocess.run(
        [python, __file__, *map(str, arguments)],
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    print(done.stdout, end="", flush=True)
    if done.returncode:
        sys.exit(done.stderr)


def as_arrays(episodes) -> dict[str, np.ndarray]:
    episodes = list(episodes)
    tables = {"frames": "images", "action": "actions", "observation.state": "proprio"}
    arrays = {key: np.concatenate([getattr(episode, name) for episode in episodes]) for key, name in tables.items()}
    index = np.repeat(np.arange(len(episodes)), list(map(len, episodes)))
    return arrays | {"episode_index": index, "last": np.append(np.diff(index), 1) > 0}


def check(python: str, folder: Path) -> None:
    import gengoal

    source = gengoal.collect("sim-widowx", 6, folder / "raw", scene="kitchen")
    np.savez(folder / "raw.npz", **as_arrays(source))
    gengoal.data_export(source, folder / "lossless")
    gengoal.data_export(source, folder / "lossy", lossy=True)
    for kind in ("video", "image"):
        theirs(python, "lerobot_writes", folder / "raw.npz", folder / kind, kind, 128, 128)
    truth = as_arrays(source)
    for name in ("lossless", "lossy", "video", "image"):
        theirs(python, "lerobot_reads", folder / name, folder / "read.npz")
        read, episodes = np.load(folder / "read.npz"), list(gengoal.load_episodes(folder / name))
        ours = as_arrays(episodes)
        for key in ("action", "observation.state", "episode_index"):
            np.testing.assert_equal((read[key], ours[key]), (truth[key], truth[key]))
        assert read["task"][truth["last"]].tolist() == [episode.instruction or "" for episode in episodes]
        apart, lost = (np.abs(ours["frames"].astype(int) - other) for other in (read["frames"], truth["frames"]))
        print(f"{name}: {len(apart)} rows are equal; pixels differ from lerobot's by at most {apart.max()},", end=" ")
        print(f"and from the source's by {lost.mean():.2f} on average")


def speed(python: str, folder: Path) -> None:
    import gengoal
    from gengoal.training import batches, cache, pipeline

    class Timed(Exception):
        pass

    def time_cache(*arguments) -> None:
        began = time.perf_counter()
        cache.build_cache(*arguments)
        print(f"  gengoal's cache: {time.perf_counter() - began:.1f} s, once")

    def time_batches(data, sightings, pose, relative, rng) -> None:
        plain = ((data.frames(rows), data.actions[rows], data.proprio[rows]) for rows in data.draws(rng, BATCH))
        augmented = encoder_batches(data, sightings, pose, relative, rng)
        print(f"  gengoal: {rate(plain):,.0f} frames/s, and {rate(augmented):,.0f} with its augmentation")
        raise Timed

    encoder_batches, pipeline.build_cache, batches.encoder_batches = batches.encoder_batches, time_cache, time_batches
    if not (WORK / "raw.npz").exists():
        np.savez(WORK / "raw.npz", **as_arrays(gengoal.collect("sim-widowx", 50, WORK / "raw", scene="kitchen")))
    for width, height in ((128, 128), (640, 480)):
        if not (root := WORK / f"{width}x{height}").exists():
            theirs(python, "lerobot_writes", WORK / "raw.npz", root, "video", width, height)
        print(f"{width} x {height}, {gengoal.data_info(root).frames} frames", flush=True)
        theirs(python, "lerobot_rate", root)
        try:
            gengoal.train(root, folder / root.name, encoder="keypoints")
        except Timed:
            continue


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    if sys.argv[1].startswith("lerobot_"):
        globals()[sys.argv[1]](*sys.argv[2:])
    else:
        with tempfile.TemporaryDirectory() as temporary:
            {"check": check, "speed": speed}[sys.argv[2]](sys.argv[1], Path(temporary))
