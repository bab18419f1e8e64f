"""The look that every plot shares. Figures are made without pyplot, so they need no display."""

import textwrap
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, cast

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap, to_rgb
from matplotlib.figure import Figure

from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError

#: One colour for each kind of uncertainty, from Okabe and Ito's palette for colour-blind readers.
KINDS = {
    "aleatoric": "#E69F00",
    "epistemic": "#0072B2",
    "parametric": "#56B4E9",
    "structural": "#009E73",
    "structural_mean": "#009E73",
    "structural_shape": "#CC79A7",
}
INK = "#1F2933"
GREY = "#7B8794"
PALE = "#E4E7EB"
ALARM = "#B3261E"
#: For classes and chains: from Tol's muted palette, and apart from the colours of `KINDS`.
SERIES = ("#332288", "#999933", "#882255", "#44AA99", "#777777", "#AA4499", "#117733", "#661100")
MARKERS = "os^DvP*X"
#: In inches. Narrow enough that its text can be read on a phone.
WIDTH = 5.0

_RC = {
    "font.size": 10,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.color": INK,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 6),
    "axes.axisbelow": True,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "legend.handlelength": 1.4,
    "legend.columnspacing": 1.2,
    "lines.linewidth": 1.5,
    "date.converter": "concise",
    "svg.fonttype": "none",
    "svg.hashsalt": "uqzoo",
}


def styled[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Run `function` under our style, whatever the user's is, and leave theirs as it was."""

    @wraps(function)
    def inside(*arguments: P.args, **options: P.kwargs) -> R:
        with matplotlib.style.context(["default", _RC]):
            return function(*arguments, **options)

    return inside


def canvas(
    height: float = 3.4, width: float = WIDTH, ax: Axes | None = None
) -> tuple[Figure, Axes]:
    """A new figure with one panel, or else the user's `ax` and its figure."""
    if ax is not None:
        if not isinstance(ax, Axes):
            raise InputError(f"ax must be one matplotlib Axes, and not a {type(ax).__name__}.")
        return cast(Figure, ax.get_figure(root=True)), ax
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.add_subplot()


def panels(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, Array]:
    """A figure, and its panels as rows x columns."""
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def legend(figure: Figure, columns: int = 3, ax: Axes | None = None) -> None:
    """One legend above all panels, or within the user's `ax`. Each label is listed once."""
    entries: dict[str, Any] = {}
    for axes in figure.axes if ax is None else [ax]:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, handle)
    if entries and ax is not None:
        ax.legend(entries.values(), entries, frameon=True, edgecolor="none")
    elif entries:
        figure.legend(entries.values(), entries, loc="outside upper left", ncols=columns)


def plain(text: object, most: int = 40) -> str:
    """A user's text, shortened, and in a form that matplotlib neither typesets nor hides."""
    shown = "".join(c if c.isprintable() else " " for c in str(text))
    if len(shown) > most:
        shown = f"{shown[: most // 2]}…{shown[most // 2 + 1 - most :]}"
    if shown.startswith("_"):  # a legend would leave it out
        shown = " " + shown
    return shown.replace("$", r"\$")


def label_ticks(axes: Axes, labels: Iterable[object]) -> None:
    """Name the positions 0, 1, … along the horizontal axis."""
    names = [plain(label, 14) for label in labels]
    crowded = len(names) * max(map(len, names)) > 44
    slant: dict[str, Any] = {}
    if crowded:
        slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(names)), names, **slant)
    axes.set_xlim(-0.6, len(names) - 0.4)


def label_rows(axes: Axes, labels: Iterable[object]) -> None:
    """Name the positions 0, 1, … down the vertical axis."""
    names = [plain(label, 34) for label in labels]
    axes.set_yticks(range(len(names)), names, fontsize=8 if max(map(len, names)) > 22 else 9)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)


def dots(axes: Axes, x: Any, y: Any, **options: Any) -> None:
    """Rows as points, smaller and fainter where there are many."""
    few = len(x) <= 200
    size = 3.2 if few else 2.4
    alpha = 0.75 if few else 0.5
    look = {"marker": "o", "ms": size, "mew": 0, "color": INK, "alpha": alpha, **options}
    axes.plot(x, y, linestyle="none", **look)


def tint(colour: str, strength: float) -> tuple[float, float, float]:
    """A colour mixed with white."""
    red, green, blue = (1 - strength * (1 - channel) for channel in to_rgb(colour))
    return red, green, blue


def ramp(colour: str, signed: bool = False) -> Colormap:
    """From white at zero to `colour` and, if `signed`, to grey below zero."""
    dark = tuple(0.6 * channel for channel in to_rgb(colour))
    steps: list[Any] = [INK, GREY] if signed else []
    return LinearSegmentedColormap.from_list(colour, [*steps, "white", colour, dark])


def caution(figure: Figure, text: str, ax: Axes | None = None) -> None:
    """Say beneath the figure, or the user's `ax`, that its numbers may be unreliable."""
    look: dict[str, Any] = {"ha": "left", "fontsize": 8.5, "color": ALARM}
    if ax is None:
        figure.supxlabel(textwrap.fill(text, 62), x=0.01, **look)
    else:
        beneath = ("axes fraction", ax.xaxis.label)
        ax.annotate(textwrap.fill(text, 40), (0, -0.3), xycoords=beneath, va="top", **look)


def finish(figure: Figure, fit: Predictor, columns: int = 3, ax: Axes | None = None) -> Figure:
    """Add the legend, and a caution if the fit failed its sampling checks."""
    legend(figure, columns, ax)
    if fit.sampling_problems and fit.health.grade != "sound":
        caution(figure, "This fit failed a check, so these numbers may be off.", ax)
    return figure
