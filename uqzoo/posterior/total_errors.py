"""Whether a fit's noise can be summed over rows.

A total rests on the noise's mean and variance. Gaussian noise estimates those whatever its real
shape is, but a log, a root, Student's t or a Poisson infers them from the shape that it assumes.
Such a fit's totals are refused if held-out rows reject that shape, and the total would be far off.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from uqzoo.base.arrays import Array, some_rows, thin
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import serial_blas
from uqzoo.data.rows import Data
from uqzoo.inference.psis import smooth
from uqzoo.posterior import prediction
from uqzoo.posterior.posterior import Posterior
from uqzoo.predictive.recorded import as_recorded

#: How often each of the two tests may reject a shape that is right.
_FALSE_ALARMS = 0.005
#: A bias of this many sds of a total, or this ratio of variances, leaves 90% intervals 85% or so.
_MOST_BIAS = 0.5
_MOST_VARIANCE = 1.3
_FEWEST_ROWS = 20
_MOST_ROWS = 2000
_DRAWS = 200
_VALUES = 500


@dataclass(frozen=True)
class TotalErrors:
    """What held-out rows have shown to be wrong with totals. By default, nothing.

    Attributes
    ----------
    bias
        By how many of its real sds a row's predicted mean is too high.
    ratio
        The predicted total of the held-out rows, over their real one.
    variance_ratio
        The variance of their errors, over that which was predicted.
    rows
        The number of training rows.
    """

    bias: float = 0.0
    ratio: float = 1.0
    variance_ratio: float = 1.0
    rows: int = 1

    def refuse_total(self, rows: int, data: Data) -> None:
        """Refuse a total of this many rows, if it would be far off."""
        if rows < 2:
            return
        # A total's variance has a part from each row's noise, and one from the estimated mean.
        sd = np.sqrt(rows + rows**2 / self.rows)
        if abs(self.bias) * rows > _MOST_BIAS * sd:
            side = "high" if self.bias > 0 else "low"
            amount = f"about {abs(self.ratio - 1):.0%} " if data.observed.min() >= 0 else ""
            fault = f"be {amount}too {side}"
        elif self.variance_ratio > _MOST_VARIANCE:
            fault = "have intervals that are too narrow"
        else:
            return
        raise InputError(
            f"Held-out rows show that the noise of {data.schema.target!r} does not have the shape "
            f"that this model gives it, so a total of {rows:,} rows would {fault}. {_remedy(data)}"
        )


def total_errors(members: Sequence[Posterior], shares: Array, table: Data) -> TotalErrors:
    """Test the leave-one-out predictions of these members' mixture, at the rows of its `table`."""
    firsts = np.arange(len(table)) if table.original is None else np.unique(table.original)
    is_untestable = table.n_classes or table.is_weighted or len(firsts) < _FEWEST_ROWS
    if is_untestable or all(map(_is_plain_gaussian, members)):
        return TotalErrors()
    index = firsts[some_rows(len(firsts), _MOST_ROWS)]
    rng = np.random.default_rng(0)
    sizes = np.ceil(_VALUES * shares).astype(int)
    with serial_blas():
        each = [_held_out(m, index, size, rng) for m, size in zip(members, sizes, strict=True)]
    values = np.sort(table.schema.support.record(np.hstack(each)), axis=1)
    y, scores = _completed(table.take(index), values, rng)

    means = values.mean(axis=1)
    # Unlike the sd, the mean absolute deviation of a long tail is known well from a few values.
    widths = np.abs(values - means[:, None]).mean(axis=1)
    widths = np.maximum(widths, np.quantile(widths, 0.1)) + 1e-100
    errors = (means - y) / widths
    is_misshapen = stats.normaltest(scores).pvalue < _FALSE_ALARMS
    is_too_narrow = stats.chi2.sf(scores @ scores, len(scores)) < _FALSE_ALARMS
    if not (is_misshapen or is_too_narrow):
        return TotalErrors()
    return TotalErrors(
        bias=float(errors.mean() / errors.std()),
        ratio=float((means / widths).sum() / (y / widths).sum()),
        variance_ratio=float(np.mean(scores**2)) if is_too_narrow else 1.0,
        rows=len(firsts),
    )


def _is_plain_gaussian(fit: Posterior) -> bool:
    """Whether y itself has Gaussian noise, or noise whose shape the model learns."""
    observation = fit.data.schema.observation
    is_plain = not (observation.transform or observation.support.bounds or fit.data.censored.any())
    return is_plain and getattr(fit.model, "noise", "gaussian") == "gaussian"


def _held_out(fit: Posterior, index: Array, size: int, rng: np.random.Generator) -> Array:
    """Rows x `size` values of y, each row's from its leave-one-out distribution."""
    draws = thin(fit.draws, _DRAWS)
    observation = fit.data.schema.observation
    places = fit.source[index]
    seen = places < len(fit.data)
    values = np.empty((len(index), size))
    if seen.any():
        parts, terms = prediction.left_out(fit.model, fit.data, draws, places[seen])
        # Optima are no sample from a posterior, and cannot be reweighted as one.
        shares = None if fit.settings.method == "optimise" else np.exp(smooth(-terms)[0])
        values[seen] = as_recorded(parts, shares, observation).rvs(size, rng)
    if not seen.all():
        parts = prediction.components(fit.model, fit.data, draws, fit.pool.take(places[~seen]))
        values[~seen] = as_recorded(parts, None, observation).rvs(size, rng)
    return values


def _completed(rows: Data, values: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Each row's y, and the normal score of its rank among its sorted `values`.

    Ties are broken at random. A censored row takes one of the values beyond its limit.
    """
    y = rows.observed
    size = values.shape[1]
    recorded = rows.schema.support.record(y)[:, None]
    first = np.where(rows.censored < 0, 0, (values < recorded).sum(axis=1))
    last = np.where(rows.censored > 0, size, (values <= recorded).sum(axis=1))
    ranks = rng.uniform(first, last + 1)
    drawn = values[np.arange(len(y)), np.minimum(ranks.astype(int), size - 1)]
    return np.where(rows.censored, drawn, y), special.ndtri(ranks / (size + 1))


def _remedy(data: Data) -> str:
    gaussian = (
        f"{option('noise', 'gaussian')} and no log, transform or bounds, which estimates the mean "
        "whatever the shape"
    )
    if data.censored.any():
        return "Totals rest on that shape beyond the limits, so try another transform, or the BNE."
    if data.schema.observation.trials_column:
        successes = option("noise", "binomial")
        return f"For totals, fit with {successes}, which learns a dispersion, or with {gaussian}."
    if data.schema.support.counted:
        counts = option("noise", "negative_binomial")
        return f"For totals, fit with {counts} in place of a Poisson, or else with {gaussian}."
    return f"For totals, fit with {gaussian}."
