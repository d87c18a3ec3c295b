"""Sentences from templates: `(a|b|)` is one of its parts, which may nest, and `{name}` is a named template."""

import re

import numpy as np

_NAME, _CHOICE = re.compile(r"\{(\w+)\}"), re.compile(r"\(([^()]*)\)")


def _expanded(template: str, named: dict[str, str]) -> str:
    text, count = f"({template})", 1
    while count:
        text, count = _NAME.subn(lambda match: f"({named[match[1]]})", text)
    return text


def pattern(template: str, **named: str) -> re.Pattern[str]:
    """It matches what the template can say, once the spaces are taken out."""
    text = re.sub(r"([.?])", r"\\\1", _expanded(template, named)).replace(" ", "")
    while "(" in text:  # Parts are repeated to be likelier, and each repeat would be tried again on a mismatch.
        text = _CHOICE.sub(lambda match: "{" + "/".join(dict.fromkeys(match[1].split("|"))) + "}", text)
    return re.compile(text.translate(str.maketrans({"{": "(?:", "/": "|", "}": ")"})), re.I)


def fill(template: str, rng: np.random.Generator, **named: str) -> str:
    def pick(match: re.Match[str]) -> str:
        parts = match[1].split("|")
        return parts[rng.integers(len(parts))]

    text = _expanded(template, named)
    while "(" in text:
        text = _CHOICE.sub(pick, text)
    return re.sub(r" (?=[,.:;!?])", "", " ".join(text.split()))
