"""Success rates and their intervals, as SVG: a panel for each task, and a bar for each model."""

from html import escape

from kemo_ros.evaluation.summary import Score, Summary

_ACROSS = 4
_BAR_PX, _ROW_PX, _GAP_PX, _HEADING_PX, _AXIS_PX, _LETTER_PX = 170, 20, 44, 30, 26, 7
# Okabe and Ito's, which the colour-blind can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#999999")
_LEGEND = "Bars: task success, %, with 95% intervals. Circles: stage completion."


def plot(summary: Summary) -> str:
    left = 16 + _LETTER_PX * max(len(str(row)) for row in summary.rows)
    panel_px = _HEADING_PX + _ROW_PX * len(summary.rows) + _AXIS_PX
    width = max(
        left + min(len(summary.columns), _ACROSS) * (_BAR_PX + _GAP_PX), 16 + _LETTER_PX * len(_LEGEND)
    )
    height = -(-len(summary.columns) // _ACROSS) * panel_px + _HEADING_PX
    parts = [f'<rect width="{width}" height="{height}" fill="white"/>', _text(8, height - 10, _LEGEND)]
    for place, column in enumerate(summary.columns):
        down, across = divmod(place, _ACROSS)
        corner = f"{left + across * (_BAR_PX + _GAP_PX)} {down * panel_px + _HEADING_PX}"
        parts.append(f'<g transform="translate({corner})">{_panel(summary, column, not across)}</g>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'font-family="sans-serif" font-size="12">{"".join(parts)}</svg>\n'
    )


def _panel(summary: Summary, column: str, labelled: bool) -> str:
    bottom = _ROW_PX * len(summary.rows)
    models = list(dict.fromkeys(row.model for row in summary.rows))
    parts = [_text(0, -8, column, 'font-weight="bold"')]
    for percent in (0, 50, 100):
        x = _BAR_PX * percent // 100
        parts.append(f'<path d="M{x} 0V{bottom}" stroke="#ccc"/>')
        parts.append(_text(x, bottom + 14, str(percent), 'text-anchor="middle" fill="#666"'))
    for place, row in enumerate(summary.rows):
        y = _ROW_PX * place + _ROW_PX // 2
        if labelled:
            parts.append(_text(-8, y + 4, str(row), 'text-anchor="end"'))
        if score := summary.scores.get((row, column)):
            parts.append(_bar(score, y, _COLOURS[models.index(row.model) % len(_COLOURS)]))
    return "".join(parts)


def _bar(score: Score, y: int, colour: str) -> str:
    value, low, high = (f"{_BAR_PX * share:.1f}" for share in score.success)
    return (
        f'<rect y="{y - 7}" width="{value}" height="14" fill="{colour}"/>'
        f'<path d="M{low} {y - 4}v8m0 -4H{high}m0 -4v8" stroke="black" fill="none"/>'
        f'<circle cx="{_BAR_PX * score.stages.value:.1f}" cy="{y}" r="3" fill="white" stroke="black"/>'
    ) + _text(_BAR_PX + 7, y + 4, f"{100 * score.success.value:.0f}")


def _text(x: int, y: int, words: str, attributes: str = "") -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in words)
    return f'<text x="{x}" y="{y}" {attributes}>{escape(printable)}</text>'
