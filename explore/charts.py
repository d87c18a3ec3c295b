"""The report's charts, as inline SVG."""

from collections.abc import Mapping, Sequence
from html import escape

from PIL import Image

from gengoal.pictures import data_url

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#999933")
Point = tuple[float, float, float, float]
"""x, and a share from 0 to 1 with the two ends of its interval."""
_WIDTH, _HEIGHT, _LEFT, _TOP = 520, 240, 44, 12
_NAMESPACE, _BACKDROP = 'xmlns="http://www.w3.org/2000/svg"', '<rect width="100%" height="100%" fill="white"/>'


def legend(names: Sequence[str]) -> str:
    entries = (
        f'<span style="color:{colour}">&#9679; {escape(name)}</span>'
        for name, colour in zip(names, COLOURS, strict=False)
    )
    return f'<p class="legend">{"".join(entries)}</p>'


def curves(series: Mapping[str, Sequence[Point]], episodes: int, title: str) -> str:
    """Shares against episodes, each with a band for its interval."""

    def at(x: float, y: float) -> str:
        return f"{_LEFT + _WIDTH * x / episodes:.1f},{_TOP + _HEIGHT * (1 - y):.1f}"

    parts = []
    for step in range(6):
        x, y = _LEFT + _WIDTH * step / 5, _TOP + _HEIGHT * (1 - step / 5)
        parts.append(f'<path d="M{_LEFT},{y}h{_WIDTH}" stroke="#ddd"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{20 * step}%</text>')
        parts.append(f'<text x="{x}" y="{_TOP + _HEIGHT + 16}" text-anchor="middle">{episodes * step / 5:g}</text>')
    parts.append(f'<text x="{_LEFT + _WIDTH / 2}" y="{_TOP + _HEIGHT + 34}" text-anchor="middle">episodes</text>')
    for points, colour in zip(series.values(), COLOURS, strict=False):
        band = [at(x, high) for x, _, _, high in points] + [at(x, low) for x, _, low, _ in reversed(points)]
        line = [at(x, y) for x, y, _, _ in points]
        parts.append(f'<polygon points="{" ".join(band)}" fill="{colour}" opacity="0.12"/>')
        parts.append(f'<polyline points="{" ".join(line)}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [
            f'<path d="M{point}h0" stroke="{colour}" stroke-width="7" stroke-linecap="round"/>' for point in line[-1:]
        ]
    names = (
        f'<tspan dx="12" fill="{colour}">&#9679; {escape(name)}</tspan>'
        for name, colour in zip(series, COLOURS, strict=False)
    )
    parts.append(f'<text x="{_LEFT - 12}" y="{_TOP + _HEIGHT + 54}" font-size="13">{"".join(names)}</text>')
    frame = f'viewBox="0 0 {_LEFT + _WIDTH + 24} {_TOP + _HEIGHT + 62}" font-family="sans-serif" font-size="12"'
    return f'<svg {_NAMESPACE} {frame} role="img" aria-label="{escape(title)}">{_BACKDROP}{"".join(parts)}</svg>'


def marks(
    picture: Image.Image,
    points: Sequence[tuple[int, Sequence[float], bool]],
    labels: Mapping[int, Sequence[float]],
    title: str,
) -> str:
    """Points on a picture: each one's object, place, and whether it is a dot or a cross. `labels` number objects."""
    width, height = (200 * side / max(picture.size) for side in picture.size)
    parts = [f'<image href="{data_url(picture)}" x="{-width / 2}" y="{-height / 2}" width="{width}" opacity="0.6"/>']
    for colour, (x, y), dot in points:
        shape = (
            'h0" stroke-width="3.2" stroke-linecap="round"'
            if dot
            else 'm-1.4,-1.4l2.8,2.8m0,-2.8l-2.8,2.8" stroke-width="0.7"'
        )
        parts.append(f'<path stroke="{COLOURS[colour]}" d="M{100 * x:.1f},{100 * y:.1f}{shape}/>')
    style = (
        'font-size="11" font-weight="bold" text-anchor="middle" stroke="white" stroke-width="3" paint-order="stroke"'
    )
    parts += [f'<text x="{100 * x:.1f}" y="{100 * y + 4:.1f}" {style}>{k + 1}</text>' for k, (x, y) in labels.items()]
    size = f"{-width / 2} {-height / 2} {width} {height}"
    return f'<svg viewBox="{size}" role="img" aria-label="{escape(title)}">{"".join(parts)}</svg>'
