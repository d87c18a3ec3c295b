import subprocess
import sys
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gengoal
from gengoal.data.store import EpisodeStore
from gengoal.files import exclusive


def test_the_store_returns_every_field(tmp_path):
    rng = np.random.default_rng(0)
    frames = rng.integers(0, 256, (2, 5, 8, 8, 3), np.uint8)
    episode = gengoal.Episode(
        {"top": frames[0], "left wrist": frames[1]},
        np.arange(5) / 5,
        rng.normal(size=(5, 2)),
        rng.normal(size=(5, 3)),
        "öffne die Schublade",
        frames[0, 0],
        fault=True,
    )
    store = EpisodeStore.create(tmp_path, gengoal.ActionSpec(3), {})
    store.write(0, episode)
    (loaded,) = gengoal.load_episodes(tmp_path)
    np.testing.assert_equal(vars(loaded), vars(episode))
    assert list(loaded.cameras) == ["top", "left wrist"]
    with pytest.raises(gengoal.InputError, match="already exists"):
        store.write(0, episode)


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(lengths=st.lists(st.integers(1, 6), min_size=1, max_size=5), closed=st.booleans())
def test_an_npz_is_cut_at_its_terminals_and_loses_no_row(tmp_path_factory, lengths, closed):
    count, path = sum(lengths), tmp_path_factory.mktemp("npz") / "data.npz"
    terminals = np.isin(np.arange(1, count + 1), np.cumsum(lengths))
    terminals[-1] = closed
    np.savez(path, observations=np.zeros((count, 4, 4, 3), np.uint8), actions=np.arange(count), terminals=terminals)
    episodes = gengoal.load_episodes(path)
    assert [len(episode) for episode in episodes] == lengths
    assert np.concatenate([episode.actions for episode in episodes]).ravel().tolist() == list(range(count))


def test_info_counts_an_npz(cli, write_npz):
    status, info, _ = cli("data", "info", write_npz(), "--json")
    assert status == 0
    assert info == {"format": "npz", "episodes": 2, "frames": 12, "cameras": ["scene"], "action_dim": 4, "problems": []}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"actions": np.full((12, 4), np.nan)}, "NaN"),
        ({"proprio": np.full((12, 2), np.inf)}, "infinity"),
        ({"terminals": None}, "lacks terminals"),
        ({"actions": np.zeros((11, 4))}, "11 rows"),
        ({"actions": np.array([{}] * 12)}, "not a readable"),
        ({"observations": np.zeros((12, 16, 16, 3))}, "float64"),
        ({"observations": np.zeros((12, 3, 16, 16), np.uint8)}, "(N, H, W, 3)"),
        ({"terminals": np.arange(12)}, "terminals"),
        (
            {"observations": np.zeros((0, 16, 16, 3), np.uint8), "actions": np.zeros((0, 4)), "terminals": []},
            "no episodes",
        ),
        ({"observations": np.zeros((12, 16, 16, 3), np.uint8)}, "is black"),
        ({"observations": np.full((12, 16, 16, 3), 99, np.uint8)}, "never changes"),
    ],
)
def test_train_names_what_is_wrong_with_an_npz(refused, write_npz, tmp_path, changes, cause):
    assert cause in refused("train", write_npz(**changes), "--out", "model")
    assert not (tmp_path / "model").exists()


def test_info_lists_nan_actions_as_a_problem(write_npz):
    actions = np.arange(48.0).reshape(12, 4)
    actions[7, 1] = np.nan
    assert gengoal.data_info(write_npz(actions=actions)).problems == [
        "episode 1: actions hold NaN or infinity in row 2"
    ]


def test_empty_missing_and_truncated_datasets_are_refused(refused, write_npz, tmp_path):
    assert "no episodes" in refused("data", "info", tmp_path)
    assert "does not exist" in refused("train", "absent", "--out", "model")
    path = write_npz()
    path.write_bytes(path.read_bytes()[:2000])
    assert "not a readable" in refused("data", "info", path)


def test_an_npz_with_a_bad_checksum_is_refused(refused, write_npz):
    data = bytearray((path := write_npz()).read_bytes())
    data[9000] ^= 1
    path.write_bytes(data)
    assert "Bad CRC" in refused("data", "info", path)


def test_a_killed_collection_is_readable_and_the_same_command_finishes_it(tmp_path):
    out = tmp_path / "data"
    command = [sys.executable, "-m", "gengoal", "collect", "--robot", "sim-panda", "--episodes", "30", "--out", out]
    process = subprocess.Popen(command, stderr=subprocess.PIPE)
    while process.poll() is None and len(list(out.glob("episode_*"))) < 5:
        time.sleep(0.02)
    process.kill()
    process.communicate(timeout=60)  # The pipe closes only once the workers have gone too.
    partial = gengoal.data_info(out)
    assert 5 <= partial.episodes < 30
    assert not partial.problems

    finished = gengoal.collect("sim-panda", 30, out)
    assert len(finished) == 30
    np.testing.assert_array_equal(finished[1].actions, gengoal.collect("sim-panda", 2, tmp_path / "again")[1].actions)


def test_collect_overwrites_nothing(cli, refused, tmp_path):
    command = ["collect", "--robot", "sim-widowx", "--episodes", 2, "--out"]
    assert cli(*command, "data")[0] == 0
    before = {path: path.read_bytes() for path in (tmp_path / "data").iterdir()}
    assert "already holds 2" in refused(*command, "data")
    assert "other data" in refused(*command, "data", "--seed", 1)
    assert "other data" in refused(*command, ".")
    with exclusive(tmp_path / "data"):
        assert "another process" in refused(*command, "data")
    assert before == {path: path.read_bytes() for path in (tmp_path / "data").iterdir()}


def test_a_damaged_episode_is_a_problem_and_the_rest_still_count(tmp_path):
    gengoal.collect("sim-widowx", 3, tmp_path)
    (tmp_path / "episode_0000001.npz").write_bytes(b"PK")
    info = gengoal.data_info(tmp_path)
    assert info.episodes == 2
    assert "episode_0000001" in info.problems[0]
