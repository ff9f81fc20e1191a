"""Small matplotlib figures as inline SVG. Each is narrow enough to stay legible on a phone."""

import re
from collections.abc import Callable
from io import StringIO
from itertools import count
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, BLUE, ORANGE, GREY, _GRID = "#1c2430", "#1f5fa8", "#b4530a", "#6b7480", "#e3e6ea"
# matplotlib takes only real colours, so each is swapped afterwards for the one that the page's theme gives it.
THEMED = {INK: "currentColor", BLUE: "var(--blue)", ORANGE: "var(--orange)", GREY: "var(--grey)", _GRID: "var(--line)"}
_MARGINS = 40, 12, 22, 6  # left, right, bottom and top, in points
_LEGEND, _DIGIT = 16, 7
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "font.size": 8.5,
    "text.color": INK,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": _GRID,
    "grid.linewidth": 0.6,
    "xtick.color": GREY,
    "xtick.labelcolor": INK,
    "xtick.major.size": 2.5,
    "ytick.labelcolor": INK,
    "ytick.left": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    "legend.frameon": False,
}


class SvgRenderer:
    """Draws the figures of one page, whose ids must all differ."""

    def __init__(self) -> None:
        self._numbers = count()

    def draw(self, plot: Callable[[Axes], None], label: str, size: tuple[int, int] = (216, 140)) -> Markup:
        """Run `plot` on new axes and return the SVG. `label` is for screen readers, and `size` is in points."""
        (width, height), (left, right, bottom, top) = size, _MARGINS
        with matplotlib.rc_context():
            matplotlib.rcdefaults()  # so that a user's own settings do not change the page
            matplotlib.rcParams.update(_STYLE | {"svg.hashsalt": str(next(self._numbers))})
            figure = Figure((width / 72, height / 72))
            axes = figure.add_axes((0, 0, 1, 1))
            plot(axes)
            if axes.get_legend_handles_labels()[0]:
                top += _LEGEND
                spacing = {"borderaxespad": 0.2, "columnspacing": 1.0, "handletextpad": 0.4, "handlelength": 1.8}
                axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, **spacing)
            labels = axes.yaxis.get_major_formatter().format_ticks(list(axes.get_yticks()))
            left = max(left, _DIGIT * (1 + max(map(len, labels), default=0)) + 2)  # paper cuts off what overhangs
            axes.set_position((left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + top) / height))
            figure.savefig(text := StringIO(), format="svg", transparent=True)
        start = Markup('<svg role="img" aria-label="{}" viewBox="0 0 {} {}">').format(label, width, height)
        return start + Markup(_shrunk(text.getvalue()))


def _shrunk(svg: str) -> str:
    """Strip an SVG to its drawing, rounded to a tenth of a point and in the page's own font and colours."""
    svg = svg.partition("</metadata>")[2]
    svg = re.sub(
        r"<style.*?</style>|<!--.*?-->|(?<=<g) id=\"[^\"]*\"| transform=\"rotate\(-0 [^\"]*\"", "", svg, flags=re.S
    )
    svg = re.sub(r"font(-family|-size)?: [^;\"]*;? ?", "", svg)
    svg = re.sub(r"(?<=: )#[0-9a-f]{6}", lambda match: THEMED[match[0]], svg)
    svg = re.sub(r' (?:d|x|y)="[^"]*"', lambda match: re.sub(r"(\.\d)\d+", r"\1", match[0]), svg)
    return re.sub(r"\s+", " ", re.sub(r">\s+<", "><", svg)).strip()
