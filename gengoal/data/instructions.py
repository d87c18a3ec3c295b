"""Instructions for episodes, from a table of (file, instruction) as a spreadsheet saves it."""

import csv
import io
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from gengoal.data.episode import Dataset, Take
from gengoal.data.video import SUFFIXES
from gengoal.errors import InputError
from gengoal.files import read_text

MAX_BYTES = 256 * 2**20
_TOP = 10
"""The rows in which the heading is looked for. Those above it are a title."""
_FILE = re.compile(r"(file|video|episode|folder|path|clip)[ _]?(name|path)?|name")
_INSTRUCTION = re.compile(r"(language[ _])?(instruction|task|text|description|caption)s?")


class UnmatchedError(InputError):
    """The table is of other episodes."""


def _columns(cells: list[str]) -> list[list[int]]:
    """Those that are headed as files, and as instructions."""
    return [[i for i, cell in enumerate(cells) if kind.fullmatch(cell.casefold())] for kind in (_FILE, _INSTRUCTION)]


def _rows(path: Path) -> list[tuple[int, str, str]]:
    """The line, file and instruction of each row."""
    text = read_text(path, MAX_BYTES)
    # The first cell is a file name or a heading, so what follows it is the separator.
    first = re.match(r'\s*(?:sep=(.)\r?\n|(?:"[^"]*"|[^,;\t\r\n]*)([,;\t]))', text)
    if not first:
        raise InputError(f"{path} needs two columns, file and instruction, set apart by commas, semicolons or tabs")
    lines = io.StringIO(text[first.end() :] if first[1] else text, newline="")
    reader = csv.reader(lines, delimiter=first[1] or first[2], skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}; check its quotation marks") from error
    rows = rows[next((number for number, (_, cells) in enumerate(rows[:_TOP]) if all(_columns(cells))), 0) :]
    heading = rows[0][1] if rows else []
    found = _columns(heading)
    headed = all(found)
    file, instruction = (found[0][0], found[1][0]) if headed else (0, 1)
    width = len(heading) if headed else 2
    for line, cells in rows:
        if any(cells[width:]):
            raise InputError(f"{path}, line {line}: more than {width} columns; quote an instruction that has commas")
        cells += [""] * width
    return [(line, cells[file], cells[instruction]) for line, cells in rows[headed:]]


def _parts(name: str) -> tuple[str, ...]:
    """Less what people and spreadsheets change: case, the kind of slash, a video's suffix and leading zeros."""
    path = PurePosixPath(posixpath.normpath(unicodedata.normalize("NFC", name).casefold().replace("\\", "/")))
    parts = (path.with_suffix("") if path.suffix in SUFFIXES else path).parts
    return tuple(part.lstrip("0") if part.isdecimal() else part for part in parts if part != "..")


def with_instructions(dataset: Dataset, places: Sequence[Path], path: Path) -> Dataset:
    """`places` are where the episodes lie. A row may name one by any ending of its path that no other shares."""
    endings = defaultdict(list)
    for name, place in zip(dataset.names, places, strict=True):
        parts = _parts(str(place))
        for length in range(1, len(parts) + 1):
            endings[parts[-length:]].append(name)
    exact = {_parts(name): [name] for name in dataset.names}
    texts: dict[str, str] = {}
    problems = []
    for line, file, text in _rows(path):
        names = endings.get(_parts(file), [])
        if len(names) > 1 and len(exact) == len(dataset):
            names = exact.get(_parts(file), names)
        if len(names) > 1:
            raise InputError(f"{path}, line {line}: {file} could be {names[0]} or {names[1]}; give its folder too")
        if not names:
            problems.append(f"{path}, line {line}: there is no episode {file}")
        elif text and texts.setdefault(names[0], text) != text:
            raise InputError(f"{path}, line {line}: {file} already has another instruction")
    if not texts:
        raise UnmatchedError(
            f"{path} gives an instruction to no episode; its first column names them, as {places[0].name}"
        )

    def take(name: str) -> Take:
        found = dataset.open(name)
        return replace(found, instruction=texts[name], rewordings=()) if name in texts else found

    return replace(dataset, open=take, problems=[*dataset.problems, *problems])
