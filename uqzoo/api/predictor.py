"""What a single fit and a blend of fits have in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Literal

import pandas as pd
import xarray as xr

from uqzoo.api.answer import as_html
from uqzoo.api.answer_wording import answer_for
from uqzoo.api.forecast import Forecast
from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, check_choice, check_seed
from uqzoo.base.parallel import Executor
from uqzoo.data.future import ended
from uqzoo.data.rows import Data
from uqzoo.findings import forecasting, warn
from uqzoo.inference.evidence.estimate import Evidence
from uqzoo.posterior import by_term
from uqzoo.posterior.acquisition import Goal
from uqzoo.posterior.active_learning import suggest
from uqzoo.posterior.coefficients import coefficients
from uqzoo.posterior.contrast import Contrast, contrast
from uqzoo.posterior.model_average import Measure, ModelAverage
from uqzoo.posterior.sobol import sobol
from uqzoo.posterior.timeline import rows_ahead, timeline_of
from uqzoo.predictive.decomposition import as_dataset
from uqzoo.predictive.distribution import Predictive, check_level
from uqzoo.storage import netcdf, records
from uqzoo.validation import arviz_results, holdout
from uqzoo.validation.conformal import Conformal, conformal
from uqzoo.validation.folds import check_count
from uqzoo.validation.health import Health
from uqzoo.validation.permutation_importance import permutation_importance
from uqzoo.validation.schemes import LeaveOneOut, choose_scheme

_FEWEST_SHOWN = 10
_MOST_SHOWN = 2000


class Predictor(ABC):
    """Anything that predicts: a `Fit` or a `Blend`.

    Attributes
    ----------
    annotations
        Values that can be written as JSON, and are saved with the fit.
    """

    annotations: Mapping[str, Any]

    def predict(
        self, X: Any, *, noise: bool = True, executor: Executor | None = None, progress: bool = True
    ) -> Predictive:
        """The distribution of y at each row of `X`.

        Parameters
        ----------
        X
            New rows. Columns are matched to the training ones by name, and others are ignored; or
            by position, if either side has no names. Missing cells and unseen levels are refused,
            unless the model was fitted with `fill_missing`.
        noise
            If false, the distribution of y's mean. Under a log transform, that is of exp(the mean
            of ln y).
        executor
            Where to do the work, such as a Dask client.
        progress
            Whether to show progress on a terminal or in a notebook.

        Returns
        -------
        Predictive
            With `mean`, `interval`, `cdf` and so on.

        Examples
        --------
        >>> np.round(fit.predict(X_new).interval(0.9), 1)
        array([[0.1, 8. ],
               [1.8, 9.8]])
        >>> np.round(fit.predict(X_new, noise=False).interval(0.9), 1)
        array([[0.8, 8.7],
               [1.1, 9.1]])
        """
        if self.classes and not noise:
            raise InputError("Classes have no noise to leave out. Use proba() or function_draws().")
        return self.model_average.predict(X, noise, executor, progress)

    def forecast(self, steps: int | None = None, X: Any = None, *, level: float = 0.9) -> Forecast:
        """Predict the steps that follow the training rows, for each series that they hold.

        The future times are spaced and stamped as the training ones were.

        Parameters
        ----------
        steps
            How many times to forecast, after the training ones.
            It may be left out if `X` has them.
        X
            The other inputs' future values: a row for each step, or one row for them all. If it
            has the column of times, its rows are the ones that are forecast. Inputs that follow
            from the date, or never change within a series, may be left out.
        level
            The probability of the intervals.

        Returns
        -------
        Forecast
            With its `table`, its `predictive` distribution, and any `total`.

        Raises
        ------
        InputError
            If an input's future values are needed, and `X` lacks them.

        Warns
        -----
        TrustWarning
            If the model has no terms in time, and so allows for no change to come; or if a
            series is forecast though its rows have stopped.

        Examples
        --------
        >>> from uqzoo.models import Additive
        >>> series = Additive("trend(month) + season(month)").fit(months, sales, seed=0)
        >>> series.forecast(3).table["month"].dt.strftime("%Y-%m").tolist()
        ['2025-01', '2025-02', '2025-03']
        """
        time, series = timeline_of(self.model_average)
        rows = rows_ahead(self.model_average, steps, X)
        if not self.model_average.time_terms:
            warn(forecasting.forecast_without_trend(time), stacklevel=2)
        for key in series:
            if gone := ended(self.model_average.X, time, key, rows[key]):
                warn(forecasting.series_ended(key, gone), stacklevel=2)
        predictive = self.predict(rows, progress=False)
        return Forecast(X=rows, predictive=predictive, time=time, series=series, level=level)

    def outside(self, X: Any) -> Array:
        """Which rows lie beyond the training range, or in a gap among the training rows.

        Parameters
        ----------
        X
            New rows, with the training columns.

        Returns
        -------
        numpy.ndarray
            One boolean for each row.

        Examples
        --------
        >>> fit.outside({"x": [2.0, 9.0], "z": [0.0, 0.0]})
        array([False,  True])
        """
        return self.model_average.outside(X)

    def function_draws(self, X: Any, size: int = 1000, *, seed: int | None = None) -> Array:
        """Joint draws of the underlying function.

        They keep the correlation between rows, and hold no noise. For draws of y that do both, use
        `predict(X).rvs(joint=True)`.

        Parameters
        ----------
        X
            New rows, with the training columns.
        size, seed
            How many draws, and their seed.

        Returns
        -------
        numpy.ndarray
            `size` x rows, or `size` x rows x classes.

        Examples
        --------
        >>> at_1, at_3 = fit.function_draws(X_new, 1000, seed=0).T
        >>> print((at_3 - at_1).mean().round(), (at_3 - at_1).std().round(1))
        8.0 0.1
        """
        if size < 1:
            raise InputError(f"size must be at least 1, not {size}.")
        return self.model_average.function_draws(X, size, seed)

    def coefficients(
        self, *, level: float = 0.9, part: Literal["main", "zero", "one"] = "main"
    ) -> pd.DataFrame:
        """The coefficients of `Linear`, `Polynomial`, `MLE` or `Additive`, in the user's units.

        Parameters
        ----------
        level
            The probability of the central intervals.
        part
            In a family with extra zeros or ones, `"zero"` or `"one"` gives the coefficients of
            their log odds. The main ones are then about the other values.

        Returns
        -------
        pandas.DataFrame
            By `term`, and by `class` if there are more than two: `mean`, `sd`, and the `lower` and
            `upper` ends of a central interval of probability `level`. For `MLE` these are the
            estimate, its standard error and its confidence interval. Under a log or logit link,
            the exponentials of `mean` and of the ends follow, as `rate_ratio`, `odds_ratio` or
            the like; the intercept's is then a rate or odds. `baseline` is the level that a text
            input's is measured from. Log odds are against `attrs["baseline_class"]`.

        Raises
        ------
        InputError
            If the model has no coefficients. `contrast` serves every model.

        Examples
        --------
        >>> line.coefficients().round(1)
                   mean   sd  lower  upper
        term
        intercept  -2.3  0.4   -2.9   -1.7
        x           3.9  0.2    3.6    4.1
        z          -0.2  0.2   -0.5    0.0
        """
        check_level(level)
        check_choice("part", part, ("main", "zero", "one"))
        return coefficients(self.model_average, level, part)

    def contrast(self, X_a: Any, X_b: Any, *, level: float = 0.9, seed: int = 0) -> Contrast:
        """The expected y at the rows `X_a`, less that at `X_b`: row by row, and on average.

        Both come from the same joint draws, so the uncertainty that they share cancels. Classes
        are compared by their probabilities. Where ln y has Student's tails, y has no mean, and
        medians are compared. A contrast is the model's, and need not be a causal effect.

        Parameters
        ----------
        X_a, X_b
            Rows that are paired by position. A single row is paired with each of the other's.
        level
            The probability of the central intervals.
        seed
            For the joint draws.

        Returns
        -------
        Contrast
            With the tables `rows` and `average`.

        Examples
        --------
        >>> change = fit.contrast(X.assign(x=3.0), X.assign(x=1.0))
        >>> round(change.average["mean"])
        8
        """
        check_level(level)
        check_seed(seed)
        return contrast(self.model_average, X_a, X_b, level, seed)

    @property
    def sampling_problems(self) -> tuple[str, ...]:
        """The part of `health.problems` that bears on predictions. It is free to ask for."""
        return self.model_average.sampling_problems

    @property
    @abstractmethod
    def health(self) -> Health:
        """Whether the sampling and the LOO can be trusted, and what to do if not."""

    @property
    @abstractmethod
    def method(self) -> str:
        """How the posterior was found, or `"blend"`."""

    @abstractmethod
    def evidence(self, method: str | None = None) -> Evidence:
        """The marginal likelihood."""

    @abstractmethod
    def _record(self, groups: records.Groups) -> records.Record:
        """The manifest of a saved file. Its ArviZ groups are added to `groups`."""

    @property
    @abstractmethod
    def model_average(self) -> ModelAverage:
        """The value that the lower layers work on. It is internal."""

    @property
    def data(self) -> Data:
        """The training rows, as the models see them."""
        return self.model_average.data

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels, as given. Empty in regression."""
        return self.data.schema.classes

    @property
    def X(self) -> pd.DataFrame:
        """The training inputs."""
        return self.data.schema.index.labelled(self.model_average.X)

    @property
    def y(self) -> pd.Series:
        """The training target."""
        return self.data.schema.index.labelled(self.model_average.y)

    def decompose_terms(self, X: Any, *, seed: int = 0) -> xr.Dataset:
        """For `Additive`: each term's value at each row, and the epistemic variance that it brings.

        Both are on the scale of the model's function, such as the log of a rate. A new group's term
        has the variance of its intercept and its slopes.

        Parameters
        ----------
        X
            New rows, with the training columns.
        seed
            For the 2,000 draws, which leave an error of about 3% in a variance.

        Returns
        -------
        xarray.Dataset
            `mean` and `variance` over `obs` and `term`; and `shared` and `total` over `obs`. The
            variances and `shared`, which is twice the sum of the covariances, add up to `total`.
            `shared` is negative where the rows tell a sum of terms better than its parts. With more
            than two classes, `mean` is by `class`, and the variances are summed over them.

        Examples
        --------
        >>> from uqzoo.models import Additive
        >>> parts = Additive("s(x) + z").fit(X, y, seed=0).decompose_terms({"x": [9.0], "z": [0.0]})
        >>> parts["variance"].idxmax("term").item()
        's(x)'
        """
        check_seed(seed)
        fit = by_term.with_terms(self.model_average)
        parts = by_term.decomposition(fit, fit.data.schema.encode(X), seed)
        return parts.assign_attrs(problems=" ".join(self.sampling_problems))

    def decompose(
        self,
        X: Any,
        *,
        measure: Measure | None = None,
        unit: Literal["nats", "bits"] = "nats",
        executor: Executor | None = None,
        progress: bool = True,
    ) -> xr.Dataset:
        """Split each row's uncertainty into noise and what could be learnt.

        Parameters
        ----------
        X
            New rows, with the training columns.
        measure
            `"variance"`, the default in regression, or `"entropy"`, the default for classes
            and for a blend of models of y with models of ln y.
        unit
            The unit of entropy.
        executor
            Where to do the work, such as a Dask client.
        progress
            Whether to show progress on a terminal or in a notebook.

        Returns
        -------
        xarray.Dataset
            Over `obs`: `total`, `aleatoric` and `epistemic`, and any parts of `epistemic` that the
            model adds. With effects, `new_groups` is the part that comes of not knowing a row's
            group. With terms in time, `future_change` is the part that has yet to happen, which
            no rows could remove. The coordinate `outside` marks rows outside the training data and,
            for entropy, `near_ceiling` marks rows where the draws are too few to show all of it.
            The attribute `scale` is `"log"` where a variance is that of ln y.

        References
        ----------
        Depeweg, Hernández-Lobato, Doshi-Velez and Udluft (2018). Decomposition of uncertainty in
        Bayesian deep learning for efficient and risk-sensitive learning.

        Examples
        --------
        >>> parts = fit.decompose({"x": [2.0, 9.0], "z": [0.0, 0.0]})
        >>> parts.to_dataframe().round(1)
             total  aleatoric  epistemic  outside
        obs
        0      0.3        0.3        0.0    False
        1      7.7        0.3        7.4     True
        """
        measure = measure or self.model_average.measure
        check_choice("measure", measure, ("variance", "entropy"))
        check_choice("unit", unit, ("nats", "bits"))
        predictive = self.predict(X, executor=executor, progress=progress)
        on_log = predictive.logged and measure == "variance"
        parts = self.model_average.parts(X, predictive, measure)
        result = as_dataset(parts, measure, unit).assign_coords(outside=("obs", self.outside(X)))
        return result.assign_attrs(
            scale="log" if on_log else "original", problems=" ".join(self.sampling_problems)
        )

    def loo(
        self, *, repair: bool = False, budget: int = 10, executor: Executor | None = None
    ) -> Any:
        """Leave-one-out cross-validation, by Pareto-smoothed importance sampling.

        Parameters
        ----------
        repair
            Refit without each row whose Pareto k is too high. If there are more such rows than
            `budget`, they share that many refits. If no row's LOO can be trusted, as when chains
            sit in different modes, K-fold takes its place. A repair is remembered, saved, and
            used from then on.
        budget
            The most rows or folds to refit, for each model.
        executor
            Where to run the refits, such as a Dask client.

        Returns
        -------
        arviz.ELPDData
            With `elpd`, `se`, `elpd_i`, `warning`, a `note` of what was done and, except for
            K-fold, `pareto_k`, which is 0 at refitted rows.

        References
        ----------
        Vehtari, Gelman and Gabry (2017). Practical Bayesian model evaluation using leave-one-out
        cross-validation and WAIC.

        Examples
        --------
        >>> round(fit.loo().elpd), round(line.loo().elpd)
        (-49, -105)
        """
        if repair:
            holdout.repair(self.model_average, budget, executor)
        return arviz_results.loo_result(self.model_average)

    def kfold(
        self,
        folds: int = 10,
        *,
        groups: Any = None,
        time: Any = None,
        horizon: int | None = None,
        executor: Executor | None = None,
    ) -> Any:
        """K-fold cross-validation, as ArviZ's result. The refits are remembered and saved.

        Parameters
        ----------
        folds
            The number of folds.
        groups
            One label per training row, or the name of an input. Whole groups are then held out,
            and the standard error counts groups, not rows.
        time
            One date or number per training row, or the name of an input. The rows are cut into
            `folds` + 1 stretches, and each but the first is predicted from those before it. Only
            those are scored, and the standard error counts stretches.
        horizon
            With `time`, the distinct times in a stretch. The last `folds` such stretches are then
            scored, as forecasts from rolling origins.
        executor
            Where to run the refits, such as a Dask client.

        Returns
        -------
        arviz.ELPDData
            With `elpd`, `se` and `elpd_i`.

        Warns
        -----
        TrustWarning
            If a refit does not converge, or fails. A failure makes its rows and the total NaN.

        Examples
        --------
        >>> round(fit.kfold(3).elpd)
        -52
        """
        check_count("folds", folds, 2 if time is None else 1)
        scheme = choose_scheme(groups=groups, folds=folds, time=time, horizon=horizon)
        return arviz_results.kfold_result(self.model_average, scheme, executor)

    def conformal(
        self, X: Any, level: float = 0.9, *, folds: int = 10, executor: Executor | None = None
    ) -> Conformal:
        """Intervals whose coverage does not rest on the model being right.

        Jackknife+ where the model has it in closed form, otherwise CV+ from `folds` refits.

        Parameters
        ----------
        X
            New rows, with the training columns.
        level
            The coverage to aim for.
        folds
            The number of refits, if any are needed.
        executor
            Where to do the work, such as a Dask client.

        Returns
        -------
        Conformal
            With `lower`, `upper` and the `guarantee`.

        References
        ----------
        Barber, Candès, Ramdas and Tibshirani (2021). Predictive inference with the jackknife+.

        Examples
        --------
        >>> intervals = fit.conformal(X_new, 0.9)
        >>> intervals.method, intervals.lower.round(1), intervals.upper.round(1)
        ('jackknife+', array([0.1, 8. ]), array([1.8, 9.8]))
        """
        return conformal(self.model_average, X, level, folds, executor)

    def suggest(
        self, candidates: Any, n: int = 1, *, goal: Goal | None = None, seed: int = 0
    ) -> pd.DataFrame:
        """The `n` rows of `candidates` that are best observed together.

        Parameters
        ----------
        candidates
            Rows that could be observed, with the training columns.
        n
            How many to choose.
        goal
            By default, to learn the most about all the candidates. `"maximize"` and `"minimize"`
            look for the best mean of y, and a number for where that mean crosses it. For two
            classes, these are about the probability of the second.
        seed
            For the joint draws.

        Returns
        -------
        pandas.DataFrame
            The chosen rows, best first, indexed by their `position` among the candidates. The last
            column, `gain`, is what each adds to the picks before it: the fall in the candidates'
            mean epistemic variance, weighted to those near any threshold; or the expected
            improvement on the best row so far. (If the candidates have a `gain`, this is `gain_`.)
            `attrs["epistemic"]` is that variance before any pick, `attrs["scale"]` is `"log"` where
            these are of ln y, `attrs["considered"]` counts the candidates that were weighed
            jointly, and `attrs["problems"]` repeats any problems with the fit's sampling.

        Examples
        --------
        >>> candidates = pd.DataFrame({"x": [1.0, 2.0, 6.0], "z": 0.0})
        >>> fit.suggest(candidates)["x"].tolist()
        [6.0]
        """
        return suggest(self.model_average, candidates, n, seed, goal)

    def sensitivity(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        level: float = 0.9,
        seed: int = 0,
        groups: Any = None,
        folds: int | None = None,
        test: tuple[Any, Any] | None = None,
        time: Any = None,
        horizon: int | None = None,
    ) -> pd.DataFrame:
        """Which inputs matter to the model. That is not to say that they cause anything.

        Parameters
        ----------
        inputs
            For every input: a frozen `scipy.stats` distribution, a list of equally likely values,
            or one value. They are taken as independent. Leave it out for the table's own inputs.
        level
            The probability of the intervals.
        seed
            For the draws of inputs, or their permutations.
        groups, folds, test, time, horizon
            Without `inputs`, how rows are held out, as in `compare`.

        Returns
        -------
        pandas.DataFrame
            By input. With `inputs`, the Sobol indices of the function: `first`, the share of its
            variance that the input explains alone, and `total`, with all its interactions. Without,
            `worth`, by which the held-out score worsens if the input is not known; `share`, that
            over the score; `important`; and `shared_with`, the inputs so closely bound to it
            that they have one worth together. `attrs["score"]` names the score. Indices and worth
            have `_lower` and `_upper` ends.

        References
        ----------
        Sobol (2001). Global sensitivity indices for nonlinear mathematical models and their Monte
        Carlo estimates.

        Breiman (2001). Random forests.

        Examples
        --------
        >>> from scipy import stats
        >>> fit.sensitivity()["important"].to_dict()
        {'x': True, 'z': False}
        >>> inputs = {"x": stats.uniform(0, 4), "z": stats.norm()}
        >>> fit.sensitivity(inputs)["total"].round(1).to_dict()
        {'x': 1.0, 'z': 0.0}
        """
        check_level(level)
        check_seed(seed)
        if inputs is None:
            scheme = choose_scheme(
                groups=groups, folds=folds, test=test, time=time, horizon=horizon
            )
            held = scheme.hold_out(self.model_average)
            return permutation_importance(self.model_average, held, level, seed)
        if any(option is not None for option in (groups, folds, test, time, horizon)):
            raise InputError(
                "Sobol indices hold out no rows. Give either inputs or a way to score."
            )
        return sobol(self.model_average, inputs, level, seed)

    def _first_screen(self, name: str) -> str:
        """The answer for a notebook, where it is quick to find and there are rows to judge by."""
        optimised = any(
            m.settings.method == "optimise" for m in self.model_average.members.values()
        )
        if (
            optimised
            or self.data.has_fractions
            or not _FEWEST_SHOWN <= len(self.data) <= _MOST_SHOWN
        ):
            return ""
        held = LeaveOneOut().hold_out(self.model_average)
        return as_html(answer_for(name, self.model_average, held, self.health.verdict))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, which `uqzoo.load` reads. It contains the training rows.

        Parameters
        ----------
        path
            The file. An earlier one is replaced.

        Examples
        --------
        >>> fit.save("curve.nc")
        """
        netcdf.write(path, self._record)
