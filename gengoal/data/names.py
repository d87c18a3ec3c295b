"""The order of file names, and paths that metadata supplies."""

import re
import string
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from gengoal.errors import InputError


def natural(name: object) -> list[tuple[str, int]]:
    """A sort key under which `IMG_2` comes before `img_10`."""
    return [(text.casefold(), int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d{0,30})", str(name))]


def inside(root: Path, relative: str) -> Path:
    """Links that the dataset itself holds are followed, since the hub's cache is made of them."""
    path = PureWindowsPath(relative)
    if path.anchor or ".." in path.parts or "\0" in relative:
        raise InputError(f"the metadata of {root} gives the path {relative!r}, which leads outside the dataset")
    return root.joinpath(*path.parts)


def filled(template: str, **values: int | str) -> str:
    """`str.format`, for a template that may name only these values and pad them only a little."""
    for _, field, layout, _ in string.Formatter().parse(template):
        if field is not None and (field not in values or not re.fullmatch(r"(0?\d{1,2})?d?", layout or "")):
            raise InputError(f"the path template {template!r} asks for more than {', '.join(values)}")
    return template.format(**values)


def ranges(numbers: Iterable[int]) -> str:
    """Such as `0-28, 31-99`."""
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
