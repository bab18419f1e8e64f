"""A fitted model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any

import pandas as pd
import xarray as xr

from uqzoo.api.display import card
from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import count
from uqzoo.base.errors import InputError, listed
from uqzoo.base.parallel import serial_blas
from uqzoo.inference.evidence.estimate import Evidence
from uqzoo.posterior import effect_summary, ensemble_bias
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import Posterior
from uqzoo.predictive.distribution import check_level
from uqzoo.storage import records
from uqzoo.validation.health import Health, health_of


def _from_posterior(name: str) -> Any:
    return property(attrgetter(f"posterior.{name}"), doc=f"The fit's {name}. See `Fit`.")


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Predictor):
    """A model's posterior on one data set. It comes from `Model.fit` or `uqzoo.load`.

    Attributes
    ----------
    model
        The specification.
    method, settings
        The method, the seed, and any run lengths that were given.
    idata
        ArviZ's view of the fit. It has `log_likelihood` up to 8 million values, which is 2,000 rows
        at 4,000 draws. Beyond that, `loo` computes it in chunks. Each value is ln p(yᵢ | the draw,
        the other rows), on the scale of y. For a GP regression these do not sum to the likelihood,
        so `az.psense` understates the sensitivity to it: use `joint_log_likelihood` in
        `sample_stats`. `observed_data` is ln y or √y under a transform.
    versions
        The libraries that made it.
    annotations
        Values that can be written as JSON, and are saved with the fit.

    Examples
    --------
    >>> fit
    <Fit of Polynomial(degree=2) to 60 rows by exact: sampling ok>
    >>> fit.health.grade
    'sound'
    >>> fit.idata["posterior"]["w"].dims
    ('chain', 'draw', 'term')
    """

    posterior: Posterior
    annotations: Mapping[str, Any] = field(default_factory=dict)

    model = _from_posterior("model")
    settings = _from_posterior("settings")
    idata = _from_posterior("idata")
    trace = _from_posterior("trace")
    convergence = _from_posterior("convergence")
    evidences = _from_posterior("evidences")
    versions = _from_posterior("versions")
    memory = _from_posterior("memory")
    method = _from_posterior("settings.method")

    def __repr__(self) -> str:
        verdict = "has problems, see .health" if self.sampling_problems else "sampling ok"
        return f"<Fit of {self.model!r} to {len(self.data)} rows by {self.method}: {verdict}>"

    def _repr_html_(self) -> str:
        how = f"by method {self.method!r} with seed {self.settings.seed}"
        problems = self.sampling_problems
        notes = self.posterior.plan.notes
        return self._first_screen(type(self.model).__name__) + card(
            repr(self.model), self.data, how, self.summary(), problems, notes
        )

    @cached_property
    def model_average(self) -> ModelAverage:
        return ModelAverage({type(self.model).__name__: self.posterior})

    @cached_property
    def simpler(self) -> dict[str, "Fit"]:
        """The nested fits but this one."""
        return {name: Fit(part) for name, part in self.posterior.simpler.items()}

    @property
    def nested(self) -> dict[str, "Fit"]:
        """The nested models' fits, simplest first and ending in `"full"`. Only a BNE has any."""
        return {**self.simpler, "full": self} if self.simpler else {}

    @property
    def health(self) -> Health:
        """The grade, and whether the sampling and LOO can be trusted, as a `Health`."""
        return health_of(self.posterior)

    def summary(self, *, level: float = 0.9) -> pd.DataFrame:
        """ArviZ's summary of the parameters.

        Parameters
        ----------
        level
            The probability of the central intervals.

        Returns
        -------
        pandas.DataFrame
            By parameter: `mean`, `sd` and the interval's ends, and after NUTS, the effective draws
            and r-hat. A fit by optimisation has only `mean`.

        Examples
        --------
        >>> line.summary().loc[["w[x]", "noise_sd"], ["mean", "sd"]].round(1)
                  mean   sd
        w[x]       3.9  0.2
        noise_sd   1.4  0.1
        """
        from arviz_base import rc_context
        from arviz_stats import summary

        check_level(level)
        if count(self.posterior.draws) == 1:
            values = self.trace["posterior"].to_dataset().isel(chain=[0, 0], draw=[0, 0])
            return summary(values, kind="stats", round_to="none")[["mean"]]
        if self.method == "optimise":  # the spread of optima is no interval
            values = self.trace["posterior"].to_dataset()[self.posterior.parameters]
            return summary(values, kind="stats", round_to="none")[["mean"]]
        kind = "all" if self.method == "nuts" else "stats"
        names = self.posterior.parameters
        with rc_context({"stats.ci_prob": 0.95}):  # the tail ESS reads this, and is `health`'s
            return summary(
                self.trace, names, kind=kind, ci_prob=level, ci_kind="eti", round_to="none"
            )

    def effects(self, *, level: float = 0.9) -> pd.DataFrame:
        """Each level's pooled effect, on the scale of the model's function.

        Parameters
        ----------
        level
            The probability of the central intervals.

        Returns
        -------
        pandas.DataFrame
            By `effect` and `level`, and by `class` if there are more than two: the level's training
            `rows`, and the `mean`, `sd`, `lower` and `upper` of its effect. The effects' own sds
            are `effect_sd` in `summary`.

        Examples
        --------
        >>> site = np.arange(60) % 6
        >>> pooled = Linear(effects=["site"]).fit(X.assign(site=site), y + 2 * site, seed=0)
        >>> pooled.effects().loc["site", "mean"].is_monotonic_increasing
        True
        """
        check_level(level)
        return effect_summary.summary(self.posterior, level)

    def evidence(self, method: str | None = None) -> Evidence:
        """The marginal likelihood.

        Parameters
        ----------
        method
            By default it is exact where there is a closed form, and otherwise bridge sampling's.
            Ask for `"exact"` or `"bridge"` by name, or for `"smc"`, which samples afresh, as a
            cross-check.

        Returns
        -------
        Evidence
            Its log, its standard error, and whether it is reliable.

        References
        ----------
        Meng and Wong (1996). Simulating ratios of normalizing constants via a simple identity.

        Del Moral, Doucet and Jasra (2006). Sequential Monte Carlo samplers.

        Examples
        --------
        >>> round(fit.evidence().log_evidence - line.evidence().log_evidence)  # ln Bayes factor
        41
        """
        if self.method == "optimise":
            return self.evidences["exact"]
        if method == "smc":
            from uqzoo.inference.evidence.smc import smc_evidence

            return smc_evidence(self.model, self.posterior.data, self.settings)
        if method is not None and method not in self.evidences:
            raise InputError(
                f"This fit has no {method!r} evidence: 'exact' needs a closed form, and 'bridge' a "
                f"fit by NUTS. Use {listed([*self.evidences, 'smc'])}."
            )
        return self.evidences[method or next(iter(self.evidences))]

    @property
    def estimate(self) -> Any:
        """For `MLE`: the `Estimate`, with its Fisher information, errors, regions and AIC."""
        if self._estimate is None:
            raise InputError("Only an MLE fit has a point estimate. Use summary() for a posterior.")
        return self._estimate

    @cached_property
    def _estimate(self) -> Any:
        with serial_blas():
            return getattr(self.model.closed_form(self.posterior.data), "estimate", None)

    def bias(self, X: Any, *, level: float = 0.9) -> xr.Dataset:
        """For `BNE`: how the classic ensemble is wrong at each row.

        Parameters
        ----------
        X
            New rows, with the training columns.
        level
            The probability of the central intervals.

        Returns
        -------
        xarray.Dataset
            Over `obs`: `mean`, which is E(y | x) minus the ensemble's prediction; `sd_ratio`, the
            noise's sd over the constant one; and `skewness`. Each has `_lower` and `_upper` ends of
            a central interval of probability `level`. `p_positive` is the probability that `mean`
            is above zero. All refer to what is modelled: ln y or √y, and
            before any bounds or rounding.

        Examples
        --------
        >>> from uqzoo.models import BNE
        >>> table = X.assign(guess=4 * X["x"] - 3)  # a line, where y is a parabola
        >>> ensemble = BNE(members="guess", warp=False).fit(table, y, method="exact", seed=0)
        >>> rows = {"x": [0.1, 2.0, 3.9], "z": [0, 0, 0], "guess": [-2.6, 5.0, 12.6]}
        >>> ensemble.bias(rows)["p_positive"].values.round(1)
        array([1., 0., 1.])
        """
        return ensemble_bias.bias(self.posterior, X, level)

    def warp(self, X: Any, *, level: float = 0.9) -> xr.Dataset:
        """For `BNE`: the learnt G, which shapes the noise.

        G(u) is the probability of a y below the u quantile of Gaussian noise of constant size.

        Parameters
        ----------
        X
            New rows, with the training columns.
        level
            The probability of the central intervals.

        Returns
        -------
        xarray.Dataset
            `G`, `G_lower` and `G_upper`, over `obs` and `u`.

        Examples
        --------
        >>> from uqzoo.models import BNE
        >>> table = X.assign(guess=4 * X["x"] - 3)
        >>> ensemble = BNE(members="guess").fit(table, y, seed=0)
        >>> ensemble.warp(table[:2])["G"].dims
        ('obs', 'u')
        """
        return ensemble_bias.warp(self.posterior, X, level)

    def _record(self, groups: records.Groups) -> records.Record:
        return {"kind": "fit", **records.record(self.posterior, self.annotations, "", groups)}
