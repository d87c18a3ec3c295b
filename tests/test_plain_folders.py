import struct
import unicodedata

import numpy as np
import pytest
from PIL import Image
from writers import assert_film, film, write_lerobot, write_video

import gengoal


def test_numbered_pictures_are_in_order_and_litter_is_ignored(tmp_path):
    for number, pixels in zip((1, 2, 9, 10, 100), film(0), strict=True):
        Image.fromarray(pixels).save(tmp_path / f"IMG_{number}.JPG", quality=98)
        (tmp_path / f"._IMG_{number}.JPG").write_bytes(b"\0\5\x16\7")
    Image.fromarray(film(1)[0]).save(tmp_path / "cover.png")
    (tmp_path / ".DS_Store").write_bytes(b"\0")
    (tmp_path / "loop").symlink_to(tmp_path)
    (episode,) = gengoal.load_episodes(tmp_path)
    assert_film(episode.images, 0)


@pytest.mark.parametrize("name", ["cam{k}_{t:03}.png", "{t}_cam{k}.png", "take {k}/2024-05-01 12.0{m}.{s:02}.png"])
def test_two_runs_of_pictures_are_two_episodes(tmp_path, name):
    for k in range(2):
        for t, pixels in enumerate(film(k)):
            path = tmp_path / name.format(k=k, t=t, m=(57 + t) // 60, s=(57 + t) % 60)
            path.parent.mkdir(exist_ok=True)
            Image.fromarray(pixels).save(path)
    np.testing.assert_equal([episode.images for episode in gengoal.load_episodes(tmp_path)], [film(0), film(1)])


def test_a_video_whose_tags_are_not_utf_8_is_read(tmp_path):
    path = write_video(tmp_path / "take.mkv", film(0))
    data = path.read_bytes()
    assert b"Lavf" in data
    path.write_bytes(data.replace(b"Lavf", b"caf\xe9"))
    assert_film(gengoal.load_episodes(tmp_path)[0].images, 0)


def test_a_phone_video_is_turned_upright(tmp_path):
    """A phone held upright records sideways, and has players turn the picture a quarter clockwise."""
    path = write_video(tmp_path / "IMG_1.MOV", np.ascontiguousarray(np.rot90(film(0), axes=(1, 2))))
    data, one = path.read_bytes(), 1 << 16
    at = data.index(struct.pack(">9i", one, 0, 0, 0, one, 0, 0, 0, 1 << 30), data.index(b"tkhd"))
    path.write_bytes(data[:at] + struct.pack(">9i", 0, one, 0, -one, 0, 0, 0, 0, 1 << 30) + data[at + 36 :])
    assert_film(gengoal.load_episodes(tmp_path)[0].images, 0)


def test_black_frozen_and_broken_videos_are_problems(tmp_path):
    write_video(tmp_path / "black.mp4", np.zeros_like(film(0)))
    write_video(tmp_path / "frozen.mp4", film(0, 9)[np.minimum(np.arange(40), 8)])
    sound = write_video(tmp_path / "sound.mp4", film(1))
    (tmp_path / "broken.mp4").write_bytes(sound.read_bytes()[:900])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile sound.mp4\n")
    info = gengoal.data_info(tmp_path)
    assert (info.episodes, info.frames) == (3, 52)
    causes = (
        "broken.mp4 is cut short",
        "list.mp4 is cut short or is not a video",
        "is black",
        "frozen from frame 8 to 39",
    )
    assert [cause in problem for cause, problem in zip(causes, info.problems, strict=True)] == [True] * 4


def test_videos_beside_a_dataset_are_read_when_named(tmp_path):
    write_lerobot(tmp_path / "teleop")
    write_video(tmp_path / "phone/1.mp4", film(0))
    assert "1 videos outside any dataset" in gengoal.data_info(tmp_path).problems[0]
    info = gengoal.data_info([tmp_path / "teleop", tmp_path / "phone"])
    assert (info.episodes, info.action_dim, info.problems) == (4, 2, [])


@pytest.fixture
def clips(tmp_path):
    for name in ("day 1/007.mp4", unicodedata.normalize("NFD", "day 1/café.mp4"), "day 2/007.mp4"):
        write_video(tmp_path / "clips" / name, film(0))
    return tmp_path / "clips"


TEXTS = ['put the "café" cup, full, down', "wipe; then dry", None]
CLEAN = 'file,instruction\nday 1/007.mp4,"put the ""café"" cup, full, down"\nday 1/café.mp4,wipe; then dry\n'


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.partition("\n")[2].encode(),
        ("Monday's takes,\n,\n" + CLEAN).encode(),
        CLEAN.replace("day 1/", "../other/../clips/day 1/").encode(),
        ("sep=,\n" + CLEAN + ",\n\n,,\n").encode(),
        'File;Instruction;\nday 1\\7;"put the ""café"" cup, full, down";\n CAFÉ.MP4 ;"wipe; then dry";\n'.encode(),
        'Task\t\tFile\n"put the ""café"" cup, full, down"\tx\tclips/day 1/007.mp4\nwipe; then dry\t\tcafé\n'.encode(
            "utf-16"
        ),
    ],
)
def test_instructions_read_alike_however_they_were_saved(clips, saved):
    (clips / "said.csv").write_bytes(saved)
    dataset = gengoal.load_episodes(clips, instructions=clips / "said.csv")
    assert ([episode.instruction for episode in dataset], dataset.problems) == (TEXTS, [])


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"007.mp4,lift\n", "could be day 1/007.mp4 or day 2/007.mp4"),
        (b"day 1/007.mp4,lift, then drop\n", "line 1: more than 2 columns"),
        (b"day 1/007.mp4,lift\nday 1/007.mp4,drop\n", "line 2"),
        (b'day 1/007.mp4,"lift\nday 2/007.mp4,drop\n', "quotation marks"),
        (b"other.mp4,lift\n", "no episode"),
        (b"day 1/007.mp4\n", "two columns"),
        ("day 1/007.mp4,положи красную чашку на стол\n".encode("cp1251"), "UTF-8"),
        (b"PK\3\4\0\0\0", "UTF-8"),
    ],
)
def test_ambiguous_instructions_are_refused(refused, clips, saved, cause):
    (clips / "said.csv").write_bytes(saved)
    assert cause in refused("data", "info", clips, "--instructions", clips / "said.csv")


def test_a_pattern_that_matches_nothing_is_refused(refused, clips):
    assert "matches no file" in refused("data", "info", clips, "--camera", "*/3.mp4")


def test_show_draws_each_camera_in_time_and_a_plot_below(cli, tmp_path):
    assert cli("data", "show", write_lerobot(tmp_path / "data"), "--episodes", 1)[0] == 0
    sheet = np.asarray(Image.open(tmp_path / "episodes.png")).astype(int)
    for row in (60, 180):
        np.testing.assert_allclose(sheet[row, [100, -60]], film(0)[[0, -1], 4, 4], atol=4)
    plot = sheet[263:281, 90:1190].min(2) < 150
    assert plot[:, 0].argmax() > plot[:, -1].argmax() + 8  # The first action rises.
