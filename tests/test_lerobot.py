import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import writers
from hypothesis import given, settings
from hypothesis import strategies as st
from writers import LENGTHS, TOP, WRIST, assert_film, write_lerobot, write_video

import gengoal
from gengoal.data import export_video, export_writer
from gengoal.data.conventions import BRIDGE
from gengoal.data.store import EpisodeStore


@pytest.mark.parametrize("embedded", [False, True])
@pytest.mark.parametrize("version", ["v2.0", "v2.1", "v3.0"])
def test_each_row_meets_its_own_frame(tmp_path, version, embedded):
    write_lerobot(tmp_path / "lab/monday", version, embedded)
    dataset = gengoal.load_episodes(tmp_path)
    assert (len(dataset), dataset.action_spec) == (3, gengoal.ActionSpec(2, rate_hz=10))
    for number, episode in enumerate(dataset):
        assert list(episode.cameras) == [TOP, WRIST][: 2 - embedded]
        for frames in episode.cameras.values():
            assert_film(frames, number)
        np.testing.assert_equal((episode.actions, -episode.proprio), (writers.actions(number),) * 2)
        assert episode.instruction == ("open", "shut")[number % 2]
    assert gengoal.data_info(tmp_path).problems == []


def test_indices_that_are_stored_as_lists_of_one(tmp_path):
    path = write_lerobot(tmp_path) / "data/chunk-000/file-000.parquet"
    rows = [{k: v if isinstance(v, list) else [v] for k, v in row.items()} for row in pq.read_table(path).to_pylist()]
    pq.write_table(pa.Table.from_pylist(rows), path)
    np.testing.assert_array_equal(gengoal.load_episodes(tmp_path)[1].actions, writers.actions(1))


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])


@pytest.mark.parametrize(
    "damage",
    [
        lambda root: (root / f"videos/{TOP}/1.mp4").unlink(),
        lambda root: cut(root / f"videos/{WRIST}/1.mp4", 0.5),
        lambda root: cut(root / "data/chunk-000/episode_000001.parquet", 0.9),
        lambda root: (root / "data/chunk-000/episode_000001.parquet").unlink(),
    ],
)
def test_whole_episodes_load_and_the_rest_are_named(tmp_path, damage):
    damage(write_lerobot(tmp_path, "v2.1"))
    first, last = gengoal.load_episodes(tmp_path)
    assert_film(first.images, 0)
    assert_film(last.images, 2)
    np.testing.assert_array_equal(last.actions, writers.actions(2))
    (problem,) = gengoal.data_info(tmp_path).problems
    assert problem.startswith("episodes 1 are left out")


def test_a_joined_video_that_is_cut_short_keeps_its_early_episodes(tmp_path):
    video = write_lerobot(tmp_path) / f"videos/{TOP}/0.mp4"
    video.write_bytes(video.read_bytes()[:-60])
    info = gengoal.data_info(tmp_path)
    assert (info.episodes, info.frames) == (2, 12)
    assert len(gengoal.load_episodes(tmp_path, cameras="wrist")) == 3


def test_an_episode_that_was_recorded_and_not_yet_listed_loads(tmp_path):
    cut(write_lerobot(tmp_path, "v2.1") / "meta/episodes.jsonl", 0.9)
    info = gengoal.data_info(tmp_path)
    assert info.episodes == 3
    assert "line 3" in info.problems[0]


@pytest.mark.parametrize(("frames", "fault"), [(5, True), (8, False), (10, True)])
def test_a_video_of_another_length_is_a_problem_and_only_one_spare_frame_is_forgiven(tmp_path, frames, fault):
    write_video(write_lerobot(tmp_path, "v2.1") / f"videos/{TOP}/1.mp4", writers.film(1, frames))
    info = gengoal.data_info(tmp_path)
    assert info.episodes == 3
    assert info.problems and all(problem.startswith("episode 1:") for problem in info.problems)
    assert gengoal.load_episodes(tmp_path)[1].fault == fault


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"codebase_version": "v4.0"}, "unknown LeRobot version v4.0"),
        ({"fps": 0}, "frame rate"),
        ({"features": {"action": {"dtype": "float32", "shape": [2]}}}, "no images"),
        ({"features": 3}, "damaged"),
        ({"data_path": "../other/data/chunk-000/file-000.parquet"}, "outside"),
        ({"video_path": "/{video_key}.mp4"}, "outside"),
        ({"video_path": "{video_key.__class__}"}, "template"),
        ({"data_path": "{file_index:999999999d}"}, "template"),
    ],
)
def test_bad_metadata_is_refused_with_its_cause(refused, tmp_path, changes, cause):
    write_lerobot(tmp_path / "other")
    assert cause in refused("data", "info", write_lerobot(tmp_path / "data", **changes))


def test_a_hub_id_is_downloaded_as_a_dataset(cli, tmp_path, monkeypatch):
    root, asked = write_lerobot(tmp_path / "snapshot"), []
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda name, repo_type, **_: asked.append((name, repo_type)) or root
    )
    assert cli("data", "info", "lab/cups", "--json")[1]["frames"] == sum(LENGTHS)
    assert asked == [("lab/cups", "dataset")]


def test_an_absent_extra_is_named(refused, tmp_path, monkeypatch):
    write_lerobot(tmp_path / "data")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "gengoal[lerobot]" in refused("data", "info", "data")


def test_only_its_owner_says_what_an_opaque_action_means(refused, tmp_path):
    data = write_lerobot(tmp_path / "data")
    (tmp_path / "spec.json").write_text(json.dumps({"size": 2, "names": ["x", "y"], "rate_hz": 10, "delta": True}))
    assert gengoal.load_episodes(data).action_spec.opaque
    assert gengoal.load_episodes(data, actions=str(tmp_path / "spec.json")).action_spec.delta
    assert "size 2 against 7; rate_hz 10.0 against 5.0" in refused("data", "info", data, "--actions", "bridge")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"size": 2, "rate": 10}', "unknown key 'rate'; choose from size, names"),
        ('{"size": 2, "delta": true, "delta": false}', "gives 'delta' twice"),
        ('{"size": 2, "names": "xy"}', "names is a list"),
        ('{"size": 2, "names": [1, 2]}', "are text"),
        ('{"size": 2, "rate_hz": NaN}', "rate_hz must be above 0"),
        ('{"size": 2, "low": [1, 0], "high": [0, 1]}', "no larger than its high"),
        ('{"size": 2,}', "line 1 column"),
        ('{"size": 2, "rate_hz": "10"}', "rate_hz takes numbers, not '10'"),
        ('{"size": 2.0}', "size is a whole number"),
        ("[2]", "an object with a size"),
    ],
)
def test_a_mistyped_action_spec_is_refused_with_its_cause(refused, tmp_path, text, cause):
    (tmp_path / "spec.json").write_text(text)
    assert cause in refused("data", "info", write_lerobot(tmp_path / "data"), "--actions", "spec.json")


@settings(derandomize=True, max_examples=8, deadline=None, database=None)
@given(
    lengths=st.lists(st.integers(2, 9), min_size=1, max_size=4),
    size=st.tuples(st.integers(16, 35), st.integers(16, 35)),
    spare=st.integers(0, 1),
)
def test_an_export_reads_back_value_for_value(tmp_path_factory, lengths, size, spare):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("export")
    store = EpisodeStore.create(folder / "store", BRIDGE, {})
    for index, length in enumerate(lengths):
        top, wrist = rng.integers(0, 256, (2, length, *size, 3), np.uint8)
        tables = rng.random(length).cumsum() + 1e9, rng.random((length, 1)), np.float32(rng.random((length - spare, 7)))
        extras = (None, None, True) if index % 2 else (f"öffne {index}", top[0], False)
        store.write(index, gengoal.Episode({TOP: top, WRIST: wrist}, *tables, *extras))
    with pytest.MonkeyPatch.context() as patch:  # So that there are several files.
        patch.setattr(export_video, "_MAX_SECONDS", 1)
        patch.setattr(export_writer, "_MAX_TABLE_BYTES", 600)
        assert gengoal.data_export(folder / "store", folder / "out").problems == []
    back = gengoal.load_episodes(folder / "out")
    assert back.action_spec == BRIDGE
    np.testing.assert_equal([vars(episode) for episode in back], [vars(episode) for episode in store.dataset()])
    sent = np.concatenate([pq.read_table(path)["action"].to_pylist() for path in sorted(folder.glob("out/data/*/*"))])
    stats = json.loads((folder / "out/meta/stats.json").read_text())["action"]
    np.testing.assert_allclose(
        [stats["mean"], stats["std"], stats["q50"]], [sent.mean(0), sent.std(0), np.median(sent, 0)]
    )


def test_an_exploration_is_exported_with_its_goals(tmp_path):
    gengoal.explore.run("sim-panda", 5, tmp_path / "run", scene="workshop", seed=7)
    run = gengoal.load_episodes(tmp_path / "run")
    gengoal.data_export(run, tmp_path / "out")
    np.testing.assert_equal([e.goal for e in gengoal.load_episodes(tmp_path / "out")], [e.goal for e in run])


def test_export_overwrites_nothing_and_keeps_out_of_its_source(cli, refused, tmp_path):
    data = write_lerobot(tmp_path / "data")
    before = {path: path.read_bytes() for path in data.rglob("*") if path.is_file()}
    assert cli("data", "export", data, "--out", "copy", "--lossy")[0] == 0
    assert_film(gengoal.load_episodes("copy")[2].images, 2)
    assert "not empty" in refused("data", "export", data, "--out", "copy")
    for command in (("data", "export"), ("train",)):
        assert "inside the dataset" in refused(*command, data, "--out", data / "meta/new")
    assert before == {path: path.read_bytes() for path in data.rglob("*") if path.is_file()}
