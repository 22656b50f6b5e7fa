"""Draws the README's chart: how many times faster than TensorFlow's Python each kind of work is."""

import math
from html import escape

from bench.results import SUMMARIZED_GROUP, Row

_LEFT, _DECADE, _LINE, _TOP = 300, 110, 26, 44


def svg(rows: list[Row]) -> str:
    rivalled = [row for row in rows if "tensorflow" in row.get("against", "").lower()]
    shown = [row for row in rivalled if row.get("floor") and row.get("group") != SUMMARIZED_GROUP] or rivalled
    if not shown:
        raise ValueError("the run has no row against TensorFlow to draw")
    bottom, width = _TOP + _LINE * len(shown), _LEFT + 4 * _DECADE + 30
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 28}" width="{width}"'
        ' font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{_LEFT}" y="24" font-weight="bold">Times faster than TensorFlow (log scale)</text>',
    ]
    for power in range(5):
        x = _LEFT + power * _DECADE
        parts.append(f'<line x1="{x}" x2="{x}" y1="{_TOP - 6}" y2="{bottom}" stroke="#ddd"/>')
        parts.append(f'<text x="{x}" y="{bottom + 16}" text-anchor="middle" fill="#666">{10**power:,}</text>')
    for number, row in enumerate(shown):
        y, length = _TOP + number * _LINE, max(1, round(math.log10(row["ratio"]) * _DECADE))
        label = f"{row['ratio']:,.0f}x" if row["ratio"] >= 10 else f"{row['ratio']:.1f}x"
        parts.append(f'<text x="{_LEFT - 8}" y="{y + 13}" text-anchor="end">{escape(row["work"])}</text>')
        parts.append(f'<rect x="{_LEFT}" y="{y}" width="{length}" height="18" fill="#2b6cb0"/>')
        parts.append(f'<text x="{_LEFT + length + 6}" y="{y + 13}">{label}</text>')
    return "\n".join([*parts, "</svg>\n"])
