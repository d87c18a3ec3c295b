"""Pictures as users save them."""

import numpy as np
import pytest
from conftest import GOAL, START
from PIL import Image

import gengoal
from gengoal.images import read_picture


def rotated(image, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    image.rotate(90, expand=True).save(path, exif=exif, quality=90)


def deep(image, path):
    import av

    codec = av.CodecContext.create("png", "w")
    codec.width, codec.height, codec.pix_fmt = *image.size, "rgb48be"
    frame = av.VideoFrame.from_ndarray(np.asarray(image).astype(np.uint16) * 257, "rgb48be")
    path.write_bytes(b"".join(bytes(packet) for packet in codec.encode(frame)))
    assert path.read_bytes()[24] == 16


def wide(image, path):
    canvas = Image.new("RGB", (image.width * 3 // 2, image.height), "purple")
    canvas.paste(image, (image.width // 4, 0))
    canvas.save(path)


SAVERS = {
    "photo.jpg": lambda image, path: image.save(path, quality=70),
    "photo.webp": lambda image, path: image.save(path),
    "alpha.png": lambda image, path: image.convert("RGBA").save(path),
    "palette.png": lambda image, path: image.quantize().save(path),
    "large.png": lambda image, path: image.resize((1500, 1500)).save(path),
    "small.png": lambda image, path: image.resize((100, 100)).save(path),
    "départ de l'été.PNG": lambda image, path: image.save(path),
    "phone.jpg": rotated,
    "deep.png": deep,
    "wide.png": wide,
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_way_of_saving_gives_the_same_plan(agent, tmp_path, name):
    paths = [tmp_path / f"{role} {name}" for role in ("start", "goal")]
    for source, path in zip((START, GOAL), paths, strict=True):
        SAVERS[name](Image.open(source), path)
    clean, plan = agent.plan(START, GOAL), agent.plan(*paths)
    assert plan.status == "ok"
    np.testing.assert_allclose([s.state for s in plan.subgoals], [s.state for s in clean.subgoals], atol=0.04)
    assert agent.plan(START, paths[0]).status == "already_at_goal"


def test_sixteen_bit_grey_is_scaled_and_not_clipped(tmp_path):
    Image.fromarray(np.full((20, 20), 100 * 257, np.uint16)).save(tmp_path / "grey.png")
    assert read_picture(tmp_path / "grey.png").getpixel((0, 0)) == (100, 100, 100)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "directory"),
        (lambda path: path.write_text("a shopping list"), "damaged, or not one of"),
        (lambda path: path.write_bytes(START.read_bytes()[:3000]), "truncated"),
        (lambda path: Image.new("1", (9000, 9000)).save(path), "too large"),
        (lambda path: Image.new("1", (20000, 20000)).save(path), "too large"),
        (lambda path: Image.new("RGB", (4, 4)).save(path), "too small"),
    ],
)
def test_a_bad_picture_gets_one_line_that_names_it(refused, tmp_path, make, cause):
    make(tmp_path / "bad.png")
    message = refused("plan", "--start", "bad.png", "--goal", GOAL)
    assert "bad.png" in message
    assert cause in message


def test_a_float_array_is_refused(agent):
    with pytest.raises(gengoal.InputError, match="uint8"):
        agent.plan(np.zeros((64, 64, 3)), GOAL)
