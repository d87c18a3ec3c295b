"""Procedural textures, as uint8 arrays of shape (height, width, RGB)."""

import colorsys

import numpy as np

TEXTURE_SIZE = 64
PALETTE_SIZE = 5


def sample_palette(rng: np.random.Generator) -> np.ndarray:
    """(PALETTE_SIZE, RGB): the colours that every printed object of a scene shares."""
    hues = (rng.random() + (np.arange(PALETTE_SIZE) + rng.uniform(-0.25, 0.25, PALETTE_SIZE)) / PALETTE_SIZE) % 1
    colours = [colorsys.hsv_to_rgb(hue, rng.uniform(0.3, 0.9), rng.uniform(0.45, 1)) for hue in hues]
    return (255 * np.array(colours)).astype(np.uint8)


def generate_wood(rng: np.random.Generator, size: int = 256) -> np.ndarray:
    rows, columns = np.mgrid[:size, :size] / size
    warp = sum(rng.uniform(0.004, 0.02) * np.sin(2 * np.pi * (k * columns + rng.random())) for k in (1, 2, 3))
    rings = sum(np.sin(2 * np.pi * (k * (rows + warp) + rng.random())) for k in rng.integers(5, 30, 4)) / 4
    colour = colorsys.hsv_to_rgb(rng.uniform(0.05, 0.11), rng.uniform(0.35, 0.6), rng.uniform(0.55, 0.85))
    shade = 1 + 0.25 * rings + rng.normal(0, 0.025, (size, size))
    return (255 * shade[..., None] * colour).clip(0, 255).astype(np.uint8)


def generate_print(rng: np.random.Generator, palette: np.ndarray, symmetry_order: int) -> np.ndarray:
    """Patches of every colour of `palette`, unchanged by a turn of 360 / `symmetry_order` degrees.

    `symmetry_order` is 1, 2 or 4, or 0 for bands that are the same all round a cylinder.
    """
    cell_count = 8 if symmetry_order == 0 else 5
    while True:
        cells = rng.integers(len(palette), size=(cell_count, cell_count))
        if symmetry_order == 0:
            cells = cells[:, :1].repeat(cell_count, 1)
        else:
            # Each cell takes the colour of the first cell that a symmetry maps it to.
            indices = np.arange(cells.size).reshape(cells.shape)
            cells = cells.ravel()[np.min([np.rot90(indices, k) for k in range(0, 4, 4 // symmetry_order)], axis=0)]
        if len(np.unique(cells)) == len(palette):
            pixels = ((np.arange(TEXTURE_SIZE) + 0.5) * cell_count / TEXTURE_SIZE).astype(int)
            return palette[cells[pixels][:, pixels]]


def tile_cube(top: np.ndarray, side: np.ndarray) -> np.ndarray:
    """The six faces in MuJoCo's order, +x, -x, +y, -y, +z and -z, stacked vertically.

    `side` should be the same under a quarter turn, since each face is mapped in another orientation.
    """
    return np.concatenate([side] * 4 + [top] * 2)
