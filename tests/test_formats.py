"""RLDS, HDF5, Bridge and SOAR."""

import os
import pickle
import zlib

import h5py
import numpy as np
import pytest
from PIL import Image
from writers import IMAGE, LENGTHS, actions, assert_film, encoded, film, tensor, write_hdf5, write_rlds, write_video

import gengoal
from gengoal.data.conventions import BRIDGE


def floats(rows):
    return rows.ravel().tolist(), "float"


def simple_rlds(root, name, stored=lambda frames: frames):
    def record(k):
        return {"observation/image": (list(map(encoded, stored(film(k)))), "byte"), "action": floats(actions(k, 7))}

    return write_rlds(root, name, {"observation": {"image": IMAGE}, "action": tensor(7)}, record)


def test_open_x_actions_in_parts_and_raw_tensors(tmp_path):
    parts = {
        "gripper": tensor(),
        "rotation_delta": tensor(3),
        "terminate_episode": tensor(3),
        "world_vector": tensor(3),
    }
    seen = {
        "image": IMAGE,
        "state": tensor(2, dtype="float64", encoding="zlib"),
        "natural_language_instruction": {"text": {}},
    }

    def record(k):
        columns = {"world_vector": slice(3), "rotation_delta": slice(3, 6), "gripper": 6, "terminate_episode": slice(3)}
        return {f"action/{name}": floats(actions(k, 7)[:, each]) for name, each in columns.items()} | {
            "observation/image": (list(map(encoded, film(k))), "byte"),
            "observation/state": ([zlib.compress(row.astype(float).tobytes()) for row in actions(k)], "byte"),
            "observation/natural_language_instruction": ([b"pick" * k] * LENGTHS[k], "byte"),
        }

    write_rlds(tmp_path / "fractal/0.1.0", "fractal", {"observation": seen, "action": parts}, record)
    dataset = gengoal.load_episodes(tmp_path)
    assert dataset.action_spec == gengoal.ActionSpec(7)
    assert [episode.instruction for episode in dataset] == [None, "pick", "pickpick"]
    np.testing.assert_equal(
        (dataset[1].actions, dataset[1].proprio, dataset[1].images), (actions(1, 7), actions(1), film(1))
    )


@pytest.mark.parametrize(
    ("name", "stored", "convention"),
    [
        ("droid", lambda frames: frames, (False, 0, 15)),
        ("bridge_dataset", lambda frames: frames, (True, 1, 5)),
        ("utaustin_mutex", lambda frames: frames[..., ::-1], (None, None, None)),
        ("libero_goal_no_noops", lambda frames: frames[:, :, ::-1], (True, -1, 20)),
    ],
)
def test_known_sources_get_their_conventions(tmp_path, monkeypatch, name, stored, convention):
    marked = film(0)
    marked[:, :, 0] = 255
    monkeypatch.setattr("test_formats.film", lambda k: np.resize(marked, (LENGTHS[k], *marked.shape[1:])))
    dataset = gengoal.load_episodes(simple_rlds(tmp_path / "data", name, stored))
    assert (dataset.action_spec.delta, dataset.action_spec.gripper_open, dataset.action_spec.rate_hz) == convention
    np.testing.assert_array_equal(dataset[0].images, marked)


@pytest.mark.parametrize("byte", [3, 100, -20])
def test_a_bad_checksum_is_refused(refused, tmp_path, byte):
    shard = simple_rlds(tmp_path / "data", "lab")
    data = bytearray(shard.read_bytes())
    data[byte] ^= 1
    shard.write_bytes(data)
    assert "bad checksum" in refused("data", "info", "data")
    assert "bad checksum" in refused("train", "data", "--out", "model")
    assert not (tmp_path / "model").exists()


def test_a_shard_that_is_cut_short_keeps_its_whole_records(refused, tmp_path):
    shard = simple_rlds(tmp_path / "data", "lab")
    shard.write_bytes(shard.read_bytes()[:-3])
    info = gengoal.data_info(tmp_path)
    assert (info.episodes, info.frames, info.problems[1]) == (2, 12, "split train has 2 of its 3 episodes")
    shard.unlink()
    assert "metadata only" in refused("data", "info", "data")


@pytest.mark.parametrize("libero", [False, True])
def test_hdf5_demos_are_in_order_upright_and_free_of_simulator_state(tmp_path, libero):
    dataset = gengoal.load_episodes(write_hdf5(tmp_path / "demos.hdf5", libero))
    spec = dataset.action_spec
    assert (spec.units[0], spec.units[3], spec.gripper_open, spec.rate_hz) == ("0.05 m", "0.5 rad", -1, 20)
    for k, episode in enumerate(dataset):
        np.testing.assert_equal(
            (episode.images, episode.actions, -episode.proprio), (film(k), actions(k, 7), actions(k, 3))
        )
    assert (next(iter(episode.cameras)), episode.instruction) == (
        "agentview_rgb",
        "open the drawer" if libero else None,
    )


@pytest.mark.parametrize("controller", [{"control_delta": False}, {"type": "JOINT_VELOCITY"}])
def test_other_controllers_are_opaque(tmp_path, controller):
    assert gengoal.load_episodes(write_hdf5(tmp_path / "demos.hdf5", **controller)).action_spec.opaque


def test_hdf5_cannot_lead_to_another_file(refused, tmp_path):
    other = write_hdf5(tmp_path / "other.hdf5")
    with h5py.File(tmp_path / "demos.hdf5", "w") as file:
        file["data/demo_0/obs/agentview_rgb"] = h5py.ExternalLink(str(other), "data/demo_0/obs/agentview_rgb")
    assert "outside the dataset" in refused("data", "info", "demos.hdf5")


def test_actions_that_disagree_are_counted_and_not_mixed(cli, refused, tmp_path):
    write_hdf5(tmp_path / "demos.hdf5")
    simple_rlds(tmp_path / "droid", "droid")
    status, info, _ = cli("data", "info", ".", "--json")
    assert (status, info["episodes"], info["action_dim"]) == (0, 6, None)
    for command in (("train", "droid", "demos.hdf5"), ("data", "export", ".")):
        assert "delta False against True; gripper_open 0.0 against -1.0" in refused(*command, "--out", "out")


def write_bridge(folder, episode=0):
    (folder / "images0").mkdir(parents=True)
    for step, pixels in enumerate(film(episode)):
        Image.fromarray(pixels).save(folder / f"images0/im_{step}.jpg", quality=98)
    (folder / "obs_dict.pkl").write_bytes(pickle.dumps({"state": -actions(episode, 7)}))
    (folder / "policy_out.pkl").write_bytes(pickle.dumps([{"actions": row} for row in actions(episode, 7)[:-1]]))
    return folder


@pytest.mark.parametrize(("date", "lag"), [("2021-07-22_10-00-00", 1), ("2021-07-23_10-00-00", 0)])
def test_early_bridge_cameras_ran_a_step_behind(tmp_path, date, lag):
    (episode,) = gengoal.load_episodes(write_bridge(tmp_path / date / "raw/traj_group0/traj0"))
    np.testing.assert_allclose(episode.images[0, 4], film(0)[lag, 4], atol=4)
    np.testing.assert_array_equal(episode.actions, actions(0, 7)[: 4 - lag])
    assert (len(episode), episode.fault) == (5 - lag, False)


def test_a_pickle_runs_no_code_and_others_are_not_opened(refused, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    folder = write_bridge(tmp_path / "traj0")
    os.mkfifo(folder / "agent_data.pkl")  # Opening it would never return.
    assert gengoal.data_info(folder).problems == []
    (folder / "obs_dict.pkl").write_bytes(pickle.dumps(Trap()))
    assert "only plain data" in refused("data", "info", folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("lost", ["images0/im_2.jpg", "policy_out.pkl", "*.pkl"])
def test_an_interrupted_bridge_recording_is_named(tmp_path, lost):
    write_bridge(tmp_path / "traj0")
    for path in write_bridge(tmp_path / "traj1", 1).glob(lost):
        path.unlink()
    info = gengoal.data_info(tmp_path)
    assert (info.episodes, len(info.problems)) == (1, 1)
    assert "traj1 lacks" in info.problems[0]


def test_soar_folders(tmp_path):
    write_video(tmp_path / "traj0/trajectory.mp4", film(1))
    write_video(tmp_path / "traj0/goals.mp4", film(2))
    np.save(tmp_path / "traj0/actions.npy", actions(1, 7))
    np.save(tmp_path / "traj0/eef_poses.npy", -actions(1, 7))
    (tmp_path / "traj0/language_task.txt").write_text("move the carrot\n")
    dataset = gengoal.load_episodes(tmp_path)
    (episode,) = dataset
    assert_film(episode.images, 1)
    assert_film(episode.goal[None], 2, 1)
    np.testing.assert_array_equal(episode.actions, -episode.proprio)
    assert (dataset.action_spec, episode.instruction) == (BRIDGE, "move the carrot")
