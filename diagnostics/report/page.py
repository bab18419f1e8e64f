"""The pieces that a report is made of, and how they become HTML."""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, ClassVar
from urllib.parse import quote

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from uqzoo.diagnostics.plots.style import KINDS, styled

#: An SVG measures in points.
_SVG_DPI = 72
_SCORES = {
    "log_score": "log score",
    "crps": "CRPS",
    "rmse": "RMSE",
    "rps": "ranked probability score",
    "brier": "Brier score",
    "calibration_error": "calibration error",
}


@dataclass(frozen=True)
class Text:
    """A paragraph. One that is a `warning` stands out."""

    text: str
    warning: bool = False
    kind: ClassVar[str] = "text"


@dataclass(frozen=True)
class Plot:
    """A picture, as a data address, and a sentence on how to read it."""

    title: str
    reading: str
    source: str
    kind: ClassVar[str] = "plot"


@dataclass(frozen=True)
class Cells:
    """A table of text. The first of each row names it, and the rows at `flagged` are in doubt."""

    title: str
    reading: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    flagged: Sequence[int] = ()
    prose: bool = False
    wide: bool = True
    kind: ClassVar[str] = "table"


@dataclass(frozen=True)
class Failure:
    """What stands in for a piece that could not be made."""

    title: str
    reason: str
    kind: ClassVar[str] = "failure"


type Block = Text | Plot | Cells | Failure


@dataclass(frozen=True)
class Group:
    """Blocks under a heading that folds. Plots stand in `columns` where there is room."""

    title: str
    blocks: Sequence[Block]
    open: bool = False
    columns: int = 2


@dataclass(frozen=True)
class Section:
    """One entry in the navigation. `badges` map a few words to whether they are a warning."""

    anchor: str
    title: str
    groups: Sequence[Group]
    lead: Sequence[Block] = ()
    subtitle: str = ""
    badges: Mapping[str, bool] = field(default_factory=dict)


def attempt(title: str, make: Callable[[], Iterable[Block]]) -> list[Block]:
    """The blocks that `make` gives, and then its error if it has one: no piece loses the report."""
    blocks: list[Block] = []
    try:
        blocks.extend(make())
    except Exception as error:
        blocks.append(Failure(title, reason(error)))
    return blocks


def reason(error: Exception) -> str:
    """An error in one line."""
    return f"{type(error).__name__}: {(str(error).splitlines() or [''])[0][:300]}"


def plot(title: str, reading: str, draw: Callable[..., Figure], *arguments: Any) -> Block:
    """The figure `draw(*arguments)`, or why there is none."""
    return attempt(title, lambda: [Plot(title, reading, _address(draw(*arguments)))])[0]


def table(title: str, reading: str, frame: pd.DataFrame, **options: Any) -> Cells:
    """A DataFrame as text, with its index as the first column."""
    header = [str(frame.index.name or ""), *map(str, frame.columns)]
    rows = [[cell(value) for value in row] for row in frame.itertuples(name=None)]
    return Cells(title, reading, header, rows, **{"wide": len(header) > 4, **options})


def named_scores(scores: pd.Series) -> str:
    """A calibration's scores as a sentence lists them."""
    return ", ".join(f"{_SCORES.get(name, name)} {cell(value)}" for name, value in scores.items())


def cell(value: Any, digits: int = 3) -> str:
    """A value for display. A number keeps `digits` significant digits, and all its whole part."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, Integral):
        return str(value)
    if not isinstance(value, Real):
        return "–" if value is None else str(value)
    number = float(value)
    if np.isnan(number):
        return "–"
    if number == 0:
        return "0"
    whole = 10 ** (digits - 1) <= abs(number) < 1e9
    return (f"{number:.0f}" if whole else f"{number:#.{digits}g}").rstrip(".").replace("-", "−")


def to_precision(frame: pd.DataFrame, errors: pd.Series) -> pd.DataFrame:
    """A table's numbers as text, each row with enough digits to show its error."""
    with np.errstate(divide="ignore", invalid="ignore"):
        needed = np.floor(np.log10(frame.abs())).sub(np.floor(np.log10(errors)), axis=0) + 2
    digits = needed.replace([np.inf, -np.inf], np.nan).fillna(3).clip(3, 12).astype(int)
    return pd.DataFrame(
        {name: [*map(cell, frame[name], digits[name])] for name in frame}, frame.index
    )


def as_given(value: Any) -> str:
    """A value of an input, which gains no trailing zeros."""
    if not isinstance(value, float):
        return cell(value)
    return f"{value:.{5 if abs(value) < 1e5 else 13}g}".replace("-", "−")


def fixed(value: float, places: int) -> str:
    """A number with a set count of decimal places."""
    return "–" if pd.isna(value) else f"{value:z.{places}f}".replace("-", "−")


def percent(share: float) -> str:
    """A share that is never rounded to all or nothing."""
    if 0.995 <= share < 1:
        return "over 99%"
    return "under 1%" if 0 < share <= 0.005 else f"{share:.0%}"


def render(template: str, **content: Any) -> str:
    """The page. Everything in `content` is escaped."""
    environment = Environment(
        loader=PackageLoader("uqzoo.diagnostics.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = percent
    return environment.get_template(template).render(colours=KINDS, **content)


@styled
def _address(figure: Figure) -> str:
    """The figure as a compact SVG. Inside an `img`, it can run nothing and fetch nothing."""
    buffer = io.StringIO()
    with warnings.catch_warnings():
        # The browser draws the text, and has fonts that matplotlib lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        # `savefig` would draw the whole figure once more, only to lay it out.
        canvas = FigureCanvasSVG(figure)
        figure.set_dpi(_SVG_DPI)
        if layout := figure.get_layout_engine():
            for axes in figure.axes:  # their labels reach further, and are quicker to measure
                axes.spines[:].set_in_layout(False)
            layout.execute(figure)
            figure.set_layout_engine("none")
        canvas.print_svg(buffer, metadata={"Date": None, "Creator": None})
    svg = buffer.getvalue()
    svg = re.sub(r"<metadata>.*?</metadata>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    svg = re.sub(r"<[^>]*>", lambda tag: _shortened(tag[0]), re.sub(r">\s+<", "><", svg))
    # Points of one colour can inherit it.
    points = r'<use [^>]*?( style="[^"]*")/>(?:<use [^>]*?\1/>)+'
    svg = re.sub(points, lambda run: f"<g{run[1]}>{run[0].replace(run[1], '')}</g>", svg)
    return "data:image/svg+xml," + quote(svg, safe=" =:/;,()'<>")


def _shortened(tag: str) -> str:
    """A tag whose coordinates are rounded to a tenth of a point."""
    tag = re.sub(r"\s+", " ", tag).replace("xlink:href", "href")
    tag = re.sub(r'(?<=^<g) id="[^"]*"| transform="rotate\(-0 [^"]*"', "", tag)  # these do nothing
    return re.sub(
        r' (?:d|x|y)="[^"]*"',
        lambda pair: re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.1f}", pair[0]),
        tag,
    )
