"""Instructions as people type them."""

import re
import unicodedata
from pathlib import Path

from gengoal.errors import InputError
from gengoal.files import read_text

MAX_CHARACTERS, MAX_LISTED = 400, 1000
_UNSPOKEN = ("So", "Sk", "Cc", "Cf", "Cs", "Co", "Cn")
"""Unicode's categories for emoji and for what does not print."""
_TYPOGRAPHY = str.maketrans(
    {"\u2018": "'", "\u2019": "'", "\u2013": ",", "\u2014": ",", "&": " and ", "\ufe0f": "", "\u2192": "->"}
)
_MARKS = re.compile(r'["\u201c\u201d`*]|^\s*(?:[-\u2022]|[0-9]{1,2}[.)]) ', re.MULTILINE)
_FORBIDS = re.compile(r"\b(?:must|should|shall|may) ?(?:n[o']?t|never) (?:ever )?(?:be|get) (?:\w+ed|shut|put|taken)\b")
"""The reader can take a prohibition in the passive for the deed itself, which the arm would then do."""
_BREAKS = re.compile(r"[,;.]? [0-9]{1,2}[.)](?= )| [-+>/](?= )")


def tidy(text: str) -> str:
    """One line in lower case, less quotation marks, symbols and a list's bullets or numbers."""
    text = _MARKS.sub("", unicodedata.normalize("NFKC", text).casefold().translate(_TYPOGRAPHY))
    spoken = (c for c in _BREAKS.sub(",", text) if c.isspace() or unicodedata.category(c) not in _UNSPOKEN)
    lines = (" ".join(line.split()).lstrip("' ").rstrip("',;.! ") for line in "".join(spoken).splitlines())
    return ", ".join(filter(None, lines))


def require_instruction(text: str) -> str:
    if not isinstance(text, str):
        raise InputError(f"an instruction is text, not {type(text).__name__}")
    if len(text.strip()) > MAX_CHARACTERS or len(tidied := tidy(text)) > MAX_CHARACTERS:
        raise InputError(f"the instruction is too long: {len(text):,} characters, and the limit is {MAX_CHARACTERS}")
    if not any(map(str.isalpha, tidied)):
        raise InputError('the instruction is empty, or has no words; say what to do, as in "open the drawer"')
    if forbids := _FORBIDS.search(tidied):
        raise InputError(f'"{forbids[0]}" makes a prohibition, which is no task; say what to do with which object')
    return tidied


def read_instructions(path: Path) -> list[str]:
    """One a line. Blank lines and those that begin with # are passed over."""
    lines = map(str.strip, read_text(path, 4 * MAX_CHARACTERS * MAX_LISTED).splitlines())
    if not (found := [line for line in lines if line and not line.startswith("#")]):
        raise InputError(f"{path} has no instruction; write one on each line")
    return found
