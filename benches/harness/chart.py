"""An SVG chart of test loss against wall time."""

import math
from collections.abc import Sequence
from html import escape

from harness.results import Result

WIDTH, HEIGHT = 900, 440
LEFT, RIGHT, TOP, BOTTOM = 80, 630, 40, 390
# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")


def ticks(low: float, high: float) -> list[float]:
    """A handful of round values, from at most `low` to at least `high`."""
    if high <= low:
        high = low + (abs(low) or 1) / 100
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 6.1 >= high - low)
    return [step * index for index in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(words)}</text>'


def loss_against_time(results: Sequence[Result]) -> str:
    points = [point for result in results for point in result.curve]
    times = ticks(0, max(point.seconds for point in points))
    losses = ticks(min(point.loss for point in points), max(point.loss for point in points))

    def x(seconds: float) -> float:
        return LEFT + (RIGHT - LEFT) * seconds / times[-1]

    def y(loss: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (loss - losses[0]) / (losses[-1] - losses[0])

    first = results[0]
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}"'
        ' font-family="sans-serif" font-size="13">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        _text(LEFT, TOP - 16, f"Test {first.metric}: {first.workload}, {first.cache}", "start"),
        _text((LEFT + RIGHT) / 2, HEIGHT - 10, "Seconds since the process started"),
    ]
    for seconds in times:
        parts.append(f'<path d="M{x(seconds):.1f} {TOP}V{BOTTOM}" stroke="#ddd"/>')
        parts.append(_text(x(seconds), BOTTOM + 18, f"{seconds:g}"))
    for loss in losses:
        parts.append(f'<path d="M{LEFT} {y(loss):.1f}H{RIGHT}" stroke="#ddd"/>')
        parts.append(_text(LEFT - 8, y(loss) + 4, f"{loss:g}", "end"))
    for index, result in enumerate(results):
        pen = f'fill="none" stroke="{COLOURS[index % len(COLOURS)]}" stroke-width="2"'
        line = " ".join(f"{x(point.seconds):.1f},{y(point.loss):.1f}" for point in result.curve)
        row = TOP + 10 + 22 * index
        parts.append(f'<polyline points="{line}" {pen}/>')
        parts.append(f'<path d="M{RIGHT + 16} {row}h22" {pen}/>')
        parts.append(_text(RIGHT + 44, row + 4, result.label, "start"))
    return "\n".join([*parts, "</svg>\n"])
