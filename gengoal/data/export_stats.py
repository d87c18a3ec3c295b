"""The statistics that LeRobot normalises by, measured an episode at a time."""

from collections.abc import Sequence

import numpy as np

Stats = dict[str, np.ndarray]
_QUANTILES = (1, 10, 50, 90, 99)


def measure(rows: np.ndarray, frames: int) -> Stats:
    """`rows` are samples (count, values) from an episode of so many frames."""
    rows = np.nan_to_num(rows.astype(float), posinf=0, neginf=0)
    quantiles = {f"q{q:02}": value for q, value in zip(_QUANTILES, np.percentile(rows, _QUANTILES, 0), strict=True)}
    moments = {"min": rows.min(0), "max": rows.max(0), "mean": rows.mean(0), "std": rows.std(0)}
    return moments | {"count": np.array([frames])} | quantiles


def pooled(episodes: Sequence[Stats], sample: np.ndarray) -> Stats:
    """Exact but for the quantiles, which are those of `sample`."""
    column = {name: np.stack([each[name] for each in episodes]) for name in episodes[0]}
    share = column["count"] / column["count"].sum()
    mean = (share * column["mean"]).sum(0)
    variance = (share * (column["std"] ** 2 + (column["mean"] - mean) ** 2)).sum(0)
    exact = {"min": column["min"].min(0), "max": column["max"].max(0), "mean": mean, "std": np.sqrt(variance)}
    return measure(sample, int(column["count"].sum())) | exact


def as_lists(stats: Stats, is_camera: bool) -> dict[str, list]:
    """A camera's are shaped (3, 1, 1)."""
    return {k: (v[:, None, None] if is_camera and k != "count" else v).tolist() for k, v in stats.items()}
