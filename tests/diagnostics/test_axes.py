"""A plot of one panel draws on the axes that it is given, and touches nothing else."""

import inspect
import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import uqzoo
from uqzoo import InputError, diagnostics
from uqzoo.diagnostics.plots import style
from uqzoo.models import MLE, Linear


@pytest.fixture(scope="module")
def line(sine):
    X, y = sine()
    return Linear().fit(X.assign(z=np.cos(X["x"])), y, seed=0, method="exact")


CALLS = {
    "plot_fit": lambda line: line,
    "plot_decomposition": lambda line: line,
    "plot_uncertainty_map": lambda line: line,
    "plot_held_out": lambda line: line,
    "plot_pareto_k": lambda line: line,
    "plot_comparison": lambda line: uqzoo.compare({"line": line}),
    "plot_likelihood_peak": lambda line: MLE().fit(line.X, line.y, seed=0),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_same_is_drawn_on_given_axes_and_their_neighbour_is_left_alone(name, line):
    plot, argument = getattr(diagnostics, name), CALLS[name](line)
    figure = Figure(figsize=(9, 3))
    neighbour, axes = figure.subplots(1, 2)
    neighbour.plot([0, 1], label="the user's")
    assert plot(argument, ax=axes) is figure
    alone = plot(argument)
    for drawn, expected in zip(axes.lines, alone.axes[0].lines, strict=True):
        np.testing.assert_array_equal(drawn.get_xydata(), expected.get_xydata())
    assert axes.get_title("left") == alone.axes[0].get_title("left")
    legends = filter(None, [axes.get_legend()])
    labels = [text.get_text() for legend in legends for text in legend.texts]
    assert labels == [text.get_text() for legend in alone.legends for text in legend.texts]
    assert not figure.legends
    assert (len(neighbour.lines), neighbour.get_legend(), neighbour.get_title("left")) == (
        1,
        None,
        "",
    )
    assert figure.get_size_inches().tolist() == [9, 3]


def test_a_caution_stays_beneath_its_own_axes():
    figure = Figure(layout="constrained")
    _, axes = figure.subplots(1, 2)
    axes.set_xlabel("x")
    style.caution(figure, "These numbers may be off.", axes)
    figure.savefig(io.BytesIO())
    box = axes.texts[0].get_window_extent()
    assert box.x0 == pytest.approx(axes.bbox.x0)
    assert 0 <= box.y0 < box.y1 <= axes.xaxis.label.get_window_extent().y0


def test_an_array_of_axes_is_refused(line):
    with pytest.raises(InputError, match="one matplotlib Axes"):
        diagnostics.plot_fit(line, ax=Figure().subplots(1, 2))


def test_every_plot_with_a_canvas_takes_axes():
    for name in diagnostics.__all__:
        plot = getattr(diagnostics, name)
        if "style.canvas(" in inspect.getsource(plot):
            assert "ax" in inspect.signature(plot).parameters, name
