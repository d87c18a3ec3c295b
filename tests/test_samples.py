"""The public recordings, each against a decode that shares no code with gengoal's readers."""

import io
import json
import pickle

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from tfrecord import example_pb2
from tfrecord.reader import tfrecord_iterator

import gengoal


def decoded(path):
    with av.open(str(path)) as container:
        return np.stack([np.asarray(frame.to_image()) for frame in container.decode(video=0)])


@pytest.mark.parametrize(
    ("path", "counts", "problems"),
    [
        ("widowx_drawer", (4, 481, 7), []),
        ("widowx_drawer/train", (3, 373, 7), []),
        ("widowx_drawer/test/traj3", (1, 108, 7), []),
        ("bridge_rlds", (50, 500, 7), ["image_3 is black"]),
        ("bridge_videos", (10, 355, None), []),
        ("panda_videos", (39, 3 * 1436, None), []),
        ("panda_videos/videos/val/*/0.mp4", (13, 1436, None), []),
        ("panda_pair", (1, 2, None), ["constant"]),
        ("lerobot_v20", (5, 2096, 44), ["egoview", "25 of 44 action", "proprio"]),
        ("lerobot_v21", (2, 498, 26), ["0-28, 31-99"]),
    ],
)
def test_info_counts_what_the_sources_say(cli, samples, path, counts, problems):
    status, info, _ = cli("data", "info", samples / path, "--json")
    assert (status, info["episodes"], info["frames"], info["action_dim"]) == (0, *counts)
    assert len(info["problems"]) == len(problems)
    assert all(words in problem for words, problem in zip(problems, info["problems"], strict=True))


@pytest.mark.parametrize(
    ("path", "cause"), [("lerobot_v30_meta_only", "metadata only"), ("robosuite_hdf5", "no images")]
)
def test_what_has_nothing_to_train_on_is_refused(refused, samples, path, cause):
    assert cause in refused("data", "info", samples / path)
    assert cause in refused("train", samples / path, "--out", "model")


@pytest.mark.parametrize("name", ["lerobot_v20", "lerobot_v21"])
def test_lerobot_rows_and_frames(samples, name):
    tables, videos = (sorted((samples / name).rglob(f"episode_*.{suffix}")) for suffix in ("parquet", "mp4"))
    for episode, table, video in zip(gengoal.load_episodes(samples / name), tables, videos, strict=True):
        rows = pq.read_table(table).to_pydict()
        np.testing.assert_equal((episode.actions, episode.proprio), (rows["action"], rows["observation.state"]))
        assert np.array_equal(episode.images, decoded(video))
        assert episode.instruction.lower().startswith("pick")


def test_rlds_rows_and_frames(samples):
    records = (
        record
        for shard in sorted(samples.glob("bridge_rlds/*/*/*.tfrecord*"))
        for record in tfrecord_iterator(str(shard))
    )
    dataset = gengoal.load_episodes(samples / "bridge_rlds")
    assert (dataset.action_spec.delta, dataset.action_spec.gripper_open) == (True, 1)
    for episode, record in zip(dataset, records, strict=True):
        features = example_pb2.Example.FromString(bytes(record)).features.feature
        np.testing.assert_array_equal(episode.actions.ravel(), features["steps/action"].float_list.value)
        for camera, frames in episode.cameras.items():
            stored = features[f"steps/observation/{camera}"].bytes_list.value
            np.testing.assert_array_equal(frames, [Image.open(io.BytesIO(each)) for each in stored])


def test_bridge_rows_and_frames(samples):
    folders = sorted(samples.glob("widowx_drawer/*/traj*"))
    for episode, folder in zip(gengoal.load_episodes(samples / "widowx_drawer"), folders, strict=True):
        sent = pickle.loads((folder / "policy_out.pkl").read_bytes())
        np.testing.assert_array_equal(episode.actions, np.float32([row["actions"] for row in sent]))
        assert np.array_equal(
            episode.images, [Image.open(folder / f"images0/im_{t}.jpg") for t in range(len(sent) + 1)]
        )
    assert episode.instruction.startswith("open the drawer")


@pytest.mark.parametrize(("name", "pattern"), [("panda_videos", "*/0.mp4"), ("bridge_videos", "*.mp4")])
def test_plain_videos(samples, name, pattern):
    videos = sorted((samples / name).rglob(pattern))
    for episode, video in zip(gengoal.load_episodes(samples / name, cameras=pattern), videos, strict=True):
        assert np.array_equal(episode.images, decoded(video))
        assert episode.actions is None


def test_the_pair_of_pictures(samples):
    (episode,), arrays = gengoal.load_episodes(samples / "panda_pair"), np.load(next(samples.glob("panda_pair/*.npz")))
    np.testing.assert_equal((episode.images, episode.proprio), (arrays["observations"][0], arrays["states"][0]))


def test_an_export_has_the_metadata_of_a_real_version_3_dataset(samples, tmp_path):
    gengoal.data_export(samples / "widowx_drawer/test", tmp_path / "out", lossy=True)
    ours, real = tmp_path / "out/meta", samples / "lerobot_v30_meta_only/meta"
    assert json.loads((ours / "info.json").read_text()).keys() == json.loads((real / "info.json").read_text()).keys()
    columns = [set(pq.read_schema(each / "episodes/chunk-000/file-000.parquet").names) for each in (ours, real)]
    assert {name.replace("top_phone", "images0") for name in columns[1]} <= columns[0]
