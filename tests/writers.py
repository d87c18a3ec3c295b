"""Small datasets in other people's formats, written without gengoal. A frame's brightness tells which it is."""

import io
import json

import av
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from tfrecord.writer import TFRecordWriter

LENGTHS = (5, 7, 6)
TOP, WRIST = "observation.images.top", "observation.images.wrist"


def frame(episode, step):
    """Red above and blue below, with the episode and the step in green."""
    pixels = np.zeros((32, 48, 3), np.uint8)
    pixels[:16, :, 0] = pixels[16:, :, 2] = 150
    pixels[..., 1] = 30 + 70 * episode + 9 * step
    return pixels


def film(episode, length=None):
    return np.stack([frame(episode, step) for step in range(length or LENGTHS[episode])])


def actions(episode, size=2):
    return (10 * episode + np.arange(LENGTHS[episode])[:, None] + np.arange(size) / 8).astype(np.float32)


def assert_film(frames, episode, length=None):
    np.testing.assert_allclose(frames[:, [4, -4]], film(episode, length)[:, [4, -4]], atol=4)


def write_video(path, frames, rate=10, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("h264", rate, {"crf": "8", "g": "3", "bf": "0"})
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return path


def encoded(pixels):
    file = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(pixels)).save(file, "PNG")
    return file.getvalue()


def _parquet(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path)


def _rows(episode, embedded):
    return [
        {"episode_index": episode, "frame_index": t, "timestamp": t / 10, "task_index": episode % 2}
        | {"action": row.tolist(), "observation.state": (-row).tolist()}
        | ({TOP: {"bytes": encoded(frame(episode, t)), "path": None}} if embedded else {})
        for t, row in enumerate(actions(episode))
    ]


def write_lerobot(root, version="v3.0", embedded=False, **changes):
    """In version 3 the wrist camera's episodes are in the reverse order, so that its offsets are its own."""
    cameras = {TOP: "image"} if embedded else {WRIST: "video", TOP: "video"}
    features = {key: {"dtype": dtype, "shape": [32, 48, 3]} for key, dtype in cameras.items()}
    features |= {
        key: {"dtype": "float32", "shape": [2], "names": ["a", "b"]} for key in ("action", "observation.state")
    }
    (root / "meta").mkdir(parents=True)
    tasks = [{"task_index": 0, "task": "open"}, {"task_index": 1, "task": "shut"}]
    listed = [{"episode_index": k, "length": length, "tasks": ["any"]} for k, length in enumerate(LENGTHS)]
    if version == "v3.0":
        paths = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet", "videos/{video_key}/{file_index}.mp4"
        _parquet(root / "data/chunk-000/file-000.parquet", [row for k in range(3) for row in _rows(k, embedded)])
        for key, order in () if embedded else ((TOP, (0, 1, 2)), (WRIST, (2, 1, 0))):
            write_video(root / f"videos/{key}/0.mp4", np.concatenate([film(k) for k in order]), movflags="faststart")
            for k, end in zip(order, np.cumsum([LENGTHS[k] for k in order]), strict=True):
                drift = 0.004 * (-1) ** k
                times = {"from_timestamp": (end - LENGTHS[k]) / 10 + drift, "to_timestamp": end / 10 + drift}
                listed[k] |= {f"videos/{key}/{n}": v for n, v in (times | {"chunk_index": 0, "file_index": 0}).items()}
        place = {"data/chunk_index": 0, "data/file_index": 0}
        _parquet(root / "meta/episodes/chunk-000/file-000.parquet", [row | place for row in reversed(listed)])
        _parquet(root / "meta/tasks.parquet", tasks)
    else:
        paths = (
            "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
            "videos/{video_key}/{episode_index}.mp4",
        )
        for k in range(3):
            _parquet(root / f"data/chunk-000/episode_{k:06d}.parquet", _rows(k, embedded))
            for key in () if embedded else cameras:
                write_video(root / f"videos/{key}/{k}.mp4", film(k))
        for name, rows in (("episodes", listed), ("tasks", tasks)):
            (root / f"meta/{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    info = {"codebase_version": version, "fps": 10, "features": features, "data_path": paths[0], "video_path": paths[1]}
    (root / "meta/info.json").write_text(json.dumps(info | changes))
    return root


def tensor(*shape, dtype="float32", encoding="none"):
    return {"tensor": {"shape": {"dimensions": list(map(str, shape))}, "dtype": dtype, "encoding": encoding}}


IMAGE = {"image": {"shape": {"dimensions": ["32", "48", "3"]}, "dtype": "uint8"}}


def write_rlds(root, name, steps, record):
    """`steps` describes the features, and `record` gives an episode's values and their kinds by key."""

    def described(node):
        is_leaf = node.keys() & {"tensor", "text"} or node is IMAGE
        return node if is_leaf else {"featuresDict": {"features": {k: described(v) for k, v in node.items()}}}

    root.mkdir(parents=True)
    features = {"featuresDict": {"features": {"steps": {"sequence": {"feature": described(steps)}}}}}
    (root / "features.json").write_text(json.dumps(features))
    (root / "dataset_info.json").write_text(
        json.dumps({"name": name, "splits": [{"name": "train", "shardLengths": ["3"]}]})
    )
    shard = root / f"{name}-train.tfrecord-00000-of-00001"
    writer = TFRecordWriter(str(shard))
    for episode in range(3):
        writer.write({f"steps/{key}": value for key, value in record(episode).items()})
    writer.close()
    return shard


def write_hdf5(path, libero=False, **controller):
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        settings = {"type": "OSC_POSE", "output_max": [0.05] * 3 + [0.5] * 3} | controller
        data.attrs["env_args"] = json.dumps({"env_kwargs": {"controller_configs": settings, "control_freq": 20}})
        if libero:
            data.attrs["macros_image_convention"] = "opengl"
            data.attrs["problem_info"] = json.dumps({"language_instruction": "open the drawer"})
        for episode, number in enumerate((0, 2, 10)):
            demo = data.create_group(f"demo_{number}")
            demo["actions"], demo["states"] = actions(episode, 7), actions(episode, 30)
            demo["obs/robot0_eef_pos"], demo["obs/object"] = -actions(episode, 3), actions(episode, 9)
            for camera in ("a_eye_in_hand_rgb", "agentview_rgb"):
                demo[f"obs/{camera}"] = film(episode)[:, :: -1 if libero else 1]
    return path
