"""What a run gives back."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

import uqzoo
from uqzoo.api.answer import Answer, as_html
from uqzoo.api.blend import Blend
from uqzoo.api.fit import Fit
from uqzoo.api.forecast import Forecast
from uqzoo.base.audience import numbering_rows, speaking_to
from uqzoo.base.errors import SamplingError
from uqzoo.data.frames import as_frame
from uqzoo.data.future import as_table
from uqzoo.findings import Finding
from uqzoo.predictive.distribution import Predictive
from uqzoo.workflow.blending import BLEND
from uqzoo.workflow.forecasts import read_inputs
from uqzoo.workflow.job import Reading
from uqzoo.workflow.log import Log
from uqzoo.workflow.new_rows import concatenate, input_rules
from uqzoo.workflow.scoring import Scoring
from uqzoo.workflow.training_rows import open_source

_SHOWN = ["grade", "elpd", "se", "elpd_diff", "dse", "scored_by"]


@dataclass(frozen=True, eq=False)
class ReportContents:
    """What the report on a run needs, beside the fits."""

    scoring: Scoring
    title: str
    notes: Sequence[str]
    failures: Mapping[str, str]
    brief: bool
    weights: Mapping[str, float] | None = None

    def write(
        self,
        fits: Mapping[str, Fit | Blend],
        path: str | os.PathLike[str],
        progress: bool,
        plots: bool = True,
    ) -> Path:
        """Write the report on these fits."""
        return uqzoo.report(
            fits,
            path,
            **self.scoring.arguments,
            title=self.title,
            failures=self.failures,
            notes=self.notes,
            progress=progress,
            brief=self.brief,
            plots=plots,
            weights=self.weights,
        )


class Fits(dict[str, Fit]):
    """The models' fits. `"blend"` can be looked up too, since the answer may give that name."""

    def __init__(self, fits: Mapping[str, Fit], blend: Blend | None = None) -> None:
        super().__init__(fits)
        self._blend = blend

    def __missing__(self, name: str) -> Blend:
        if name != BLEND or self._blend is None:
            raise KeyError(name)
        return self._blend


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """The outcome of `uqzoo.run`. It shows the answer when it is printed, or in a notebook.

    Attributes
    ----------
    answer
        Which model to use, how wrong it will be, and what to do next. It is None only if a
        warning said that it could not be made.
    comparison
        The table of `uqzoo.compare`, best first. It lists `"blend"` if that is the one to use.
    fits
        Each model's fit, by name. `fits["blend"]` gives the blend, which a loop does not meet.
    blend
        Their mixture by bagged stacking weights. None if there is one fit, or none is usable.
    findings
        Everything that was warned of or noted, each with a stable `code`.
    columns
        For each column in use, its `role` and what it was `read_as`.
    failures
        Why each model that failed did so, by name.
    seed
        The seed that repeats the run.
    plan
        The seed, and the rows and run lengths that each model got. `run(plan=...)` follows it.

    Examples
    --------
    >>> result = uqzoo.run(X.assign(y=y), target="y", models="polynomial", seed=0)
    >>> list(result.fits), result.columns["role"].to_dict()
    (['polynomial'], {'y': 'target', 'x': 'input', 'z': 'input'})
    """

    answer: Answer | None
    comparison: pd.DataFrame
    fits: Mapping[str, Fit]
    blend: Blend | None
    findings: tuple[Finding, ...]
    columns: pd.DataFrame
    failures: Mapping[str, str]
    seed: int
    plan: Mapping[str, Any]
    _reading: Reading
    _report: ReportContents

    @property
    def best(self) -> Fit | Blend | None:
        """The fit or the blend that the answer recommends. None if every fit failed its checks."""
        name = self.comparison.attrs["best"]
        return None if name is None else self.fits[name]

    def predict(self, X: Any, *, progress: bool = True) -> Predictive:
        """The best fit's predictive distribution at each of some new rows.

        Parameters
        ----------
        X
            A DataFrame or a path. It is read by the rules of the training table, so that labels
            and dates match. Other columns are ignored, and no row is left out.
        progress
            Whether to show progress bars.

        Returns
        -------
        Predictive

        Raises
        ------
        SamplingError
            If no model passed its checks.

        Examples
        --------
        >>> result = uqzoo.run(X.assign(y=y), target="y", models="polynomial", seed=0)
        >>> result.predict(X_new).mean().round()
        array([1., 9.])
        """
        fit = self._usable()
        source = Path(X) if isinstance(X, str | os.PathLike) else as_frame(X)[0]
        with speaking_to("run"):
            table = open_source(source, "X", self._reading, fit.data.schema.names)
            rows = concatenate(table.chunks(input_rules(fit, table, Log())))
            with numbering_rows(rows.rows.tolist()):
                return fit.predict(rows.frame, progress=progress)

    def forecast(self, steps: int | None = None, X: Any = None, *, level: float = 0.9) -> Forecast:
        """The best fit's forecast of the steps that follow the table, for each of its series.

        Parameters
        ----------
        steps, level
            How many times to forecast, and the probability of the intervals.
        X
            The other inputs' future values, as for `Fit.forecast`. It may be a path, and is read by
            the rules of the training table.

        Returns
        -------
        Forecast

        Examples
        --------
        >>> result = uqzoo.run(months.assign(sales=sales), target="sales", seed=0)
        >>> len(result.forecast(24).table)
        24
        """
        fit = self._usable()
        with speaking_to("run"):
            if X is not None:
                source = Path(X) if isinstance(X, str | os.PathLike) else as_table(X)
                X = read_inputs(fit, source, self._reading, Log())
            return fit.forecast(steps, X, level=level)

    def _usable(self) -> Fit | Blend:
        if self.best is None:
            raise SamplingError(
                "No model passed its checks: see .answer. To predict with one all the same, take "
                "it from .fits."
            )
        return self.best

    def report(self, path: str | os.PathLike[str], *, progress: bool = True) -> Path:
        """Write the run's report, as one HTML file that opens offline.

        Parameters
        ----------
        path
            The file to write.
        progress
            Whether to show progress on a terminal or in a notebook.

        Returns
        -------
        pathlib.Path
            The file.

        Examples
        --------
        >>> result = uqzoo.run(X.assign(y=y), target="y", models="polynomial", seed=0)
        >>> result.report("report.html").name
        'report.html'
        """
        with speaking_to("run"):
            listed = {BLEND: self.fits[BLEND]} if BLEND in self.comparison.index else {}
            return self._report.write({**self.fits, **listed}, path, progress)

    def __repr__(self) -> str:
        answer = self.comparison.attrs["verdict"] if self.answer is None else repr(self.answer)
        table = self._shown().to_string(float_format="{:.1f}".format)
        return "\n".join([answer, *self._failed(), "", table])

    def _repr_html_(self) -> str:
        lines = self._failed()
        if self.answer is None:
            lines.insert(0, self.comparison.attrs["verdict"])
        answer = "" if self.answer is None else as_html(self.answer)
        paragraphs = "".join(f"<p>{escape(line)}</p>" for line in lines)
        table = self._shown().to_html(escape=True, border=0, float_format="{:.1f}".format)
        return f'{answer}<div class="tex2jax_ignore mathjax_ignore">{paragraphs}{table}</div>'

    def _shown(self) -> pd.DataFrame:
        return pd.DataFrame(self.comparison)[_SHOWN]

    def _failed(self) -> list[str]:
        return [f"{name} failed. {reason}" for name, reason in self.failures.items()]
