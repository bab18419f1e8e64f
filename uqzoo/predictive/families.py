"""Mixture components: the distribution of y for each row and posterior draw.

Here are the protocols, and the three distributions that any model may return. Components that one
family alone uses are in its file, in `uqzoo.families`.

Every array is rows x draws, or 1 x draws where it is the same for all rows.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array
from uqzoo.data.rows import Data
from uqzoo.predictive import quadrature

_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)
#: The metadata of a components' field that is no array, and is the same for all rows and draws.
CONSTANT = {"constant": True}


class Continuous(Protocol):
    """One distribution of a real y for each row and draw: a frozen dataclass of arrays.

    The argument of `logpdf`, `cdf`, `sf` and `ppf` broadcasts against rows x draws. These
    methods are enough. `uqzoo.predictive.operations` lists optional ones, and their defaults.
    """

    @property
    def loc(self) -> Array:
        """A centre, with the full shape rows x draws."""

    def mean(self) -> Array: ...
    def logpdf(self, y: Array) -> Array: ...
    def cdf(self, y: Array) -> Array: ...
    def sf(self, y: Array) -> Array: ...
    def ppf(self, q: Array | float) -> Array: ...

    def variances(self) -> tuple[Array, Array]:
        """The variance of the noise, and that of a latent function which is integrated out."""

    def entropies(self) -> tuple[Array, Array]:
        """The entropy of the noise, and what the latent function adds to it."""

    def resolution(self) -> Array:
        """The width of the density's narrowest feature: a Gaussian's standard deviation."""


class Discrete(Protocol):
    """The same where some or all values have a probability, whose log `logpdf` then gives.

    `loc` is on the scale of the link, and `mixed` gives the `Distribution` of their mixture.
    """

    @property
    def loc(self) -> Array: ...

    def mean(self) -> Array: ...
    def variances(self) -> tuple[Array, Array]: ...
    def logpdf(self, y: Array) -> Array: ...
    def sampled(self, rng: np.random.Generator) -> Array: ...
    def mixed(self, shares: Array) -> Any: ...


@runtime_checkable
class Shaped(Protocol):
    """Components whose noise has a learnt shape, which may be skewed."""

    def skewness(self) -> Array: ...


def _make_tables(components: Any) -> None:
    for item in fields(components):
        object.__setattr__(components, item.name, np.atleast_2d(getattr(components, item.name)))


def _zero() -> Array:
    return np.zeros((1, 1))


@dataclass(frozen=True)
class Normal:
    """y ~ N(loc, noise_sd² + latent_variance).

    `latent_variance` is the variance of a mean that was integrated out. It counts as epistemic.
    """

    loc: Array
    noise_sd: Array
    latent_variance: Array = field(default_factory=_zero)

    def __post_init__(self) -> None:
        _make_tables(self)

    def resolution(self) -> Array:
        return np.sqrt(self.noise_sd**2 + self.latent_variance)

    def mean(self) -> Array:
        return self.loc

    def variances(self) -> tuple[Array, Array]:
        return self.noise_sd**2, self.latent_variance

    def entropies(self) -> tuple[Array, Array]:
        noise = _LOG_ROOT_TWO_PI + 0.5 + np.log(self.noise_sd)
        return noise, 0.5 * np.log1p(self.latent_variance / self.noise_sd**2)

    def logpdf(self, y: Array) -> Array:
        sd = self.resolution()
        return np.asarray(-0.5 * ((y - self.loc) / sd) ** 2 - (np.log(sd) + _LOG_ROOT_TWO_PI))

    def cdf(self, y: Array) -> Array:
        return np.asarray(special.ndtr(self.probit(y)))

    def sf(self, y: Array) -> Array:
        return np.asarray(special.ndtr(-self.probit(y)))

    def ppf(self, q: Array | float) -> Array:
        return np.asarray(self.loc + self.resolution() * special.ndtri(q))

    def probit(self, y: Array) -> Array:
        sd = self.resolution()
        if sd.all():
            return (y - self.loc) / sd
        with np.errstate(divide="ignore", invalid="ignore"):  # a point mass has a step for a CDF
            return np.where((sd == 0) & (y == self.loc), np.inf, (y - self.loc) / sd)

    def widened(self, variance: Array) -> "Normal":
        return replace(self, noise_sd=np.sqrt(self.noise_sd**2 + variance))

    def without_noise(self) -> "Normal":
        return Normal(self.mean(), _zero(), self.latent_variance)

    def mutual_information(self, shares: Array) -> Array:
        """That of y and the draw, for each row, by a compiled quadrature."""
        arrays = np.broadcast_arrays(self.loc, self.resolution(), shares)
        return quadrature.gaussian_divergence(*(np.array(a, order="C") for a in arrays))


@dataclass(frozen=True)
class StudentT:
    """y = loc + scale t, where t has Student's distribution with `df` degrees of freedom."""

    loc: Array
    scale: Array
    df: Array

    def __post_init__(self) -> None:
        _make_tables(self)

    def resolution(self) -> Array:
        return self.scale * np.sqrt(self.df / (self.df + 3))

    def mean(self) -> Array:
        return np.where(self.df > 1, self.loc, np.nan)

    def variances(self) -> tuple[Array, Array]:
        ratio = np.divide(self.df, self.df - 2, np.full(self.df.shape, np.inf), where=self.df > 2)
        return self.scale**2 * ratio, _zero()

    def entropies(self) -> tuple[Array, Array]:
        half = (self.df + 1) / 2
        spread = half * (special.digamma(half) - special.digamma(self.df / 2))
        spread = np.where(self.df > 1e5, 0.5 + 0.75 / self.df, spread)  # the digammas cancel
        return spread + self._log_constant(), _zero()

    def logpdf(self, y: Array) -> Array:
        square = ((y - self.loc) / self.scale) ** 2
        return np.asarray(-(self.df + 1) / 2 * np.log1p(square / self.df) - self._log_constant())

    def cdf(self, y: Array) -> Array:
        return np.asarray(special.stdtr(self.df, (y - self.loc) / self.scale))

    def sf(self, y: Array) -> Array:
        return np.asarray(special.stdtr(self.df, (self.loc - y) / self.scale))

    def ppf(self, q: Array | float) -> Array:
        return np.asarray(self.loc + self.scale * special.stdtrit(self.df, q))

    def widened(self, variance: Array) -> "StudentT":
        return replace(self, scale=np.sqrt(self.scale**2 + variance))

    def tail_index(self) -> Array:
        """The tails' probability falls as this power of the distance."""
        return self.df

    def _log_constant(self) -> Array:
        return np.asarray(np.log(self.scale * np.sqrt(self.df)) + special.betaln(self.df / 2, 0.5))


@dataclass(frozen=True)
class Marginalised(StudentT):
    """A Gaussian whose mean and variance were integrated out under a conjugate posterior.

    `noise_share` of its variance is noise, and the rest is epistemic uncertainty about the mean.
    """

    noise_share: Array

    def variances(self) -> tuple[Array, Array]:
        total = super().variances()[0]
        return self.noise_share * total, (1 - self.noise_share) * total

    def entropies(self) -> tuple[Array, Array]:
        log_variance = np.log(self.noise_share * self.scale**2 * self.df / 2)
        noise = _LOG_ROOT_TWO_PI + 0.5 + (log_variance - special.digamma(self.df / 2)) / 2
        return noise, super().entropies()[0] - noise

    def widened(self, variance: Array) -> "Marginalised":
        scale = np.sqrt(self.scale**2 + variance)
        epistemic_share = (1 - self.noise_share) * (self.scale / scale) ** 2
        return replace(self, scale=scale, noise_share=1 - epistemic_share)

    def without_noise(self) -> "Marginalised":
        scale = self.scale * np.sqrt(np.maximum(1 - self.noise_share, 1e-30))
        return Marginalised(self.loc, scale, self.df, _zero())


@dataclass(frozen=True)
class Categorical:
    """Class probabilities, as logs: rows x draws x classes."""

    log_p: Array

    @classmethod
    def from_logits(cls, logits: Array) -> "Categorical":
        """From one logit per class or, for two classes, from the second one's log odds alone."""
        if logits.shape[-1] == 1:
            logits = np.concatenate([np.zeros_like(logits), logits], axis=-1)
        return cls(special.log_softmax(logits, axis=-1))

    def mean(self) -> Array:
        return np.exp(self.log_p)

    def logpdf(self, y: Array) -> Array:
        return np.take_along_axis(self.log_p, y.astype(int)[..., None], axis=-1)[..., 0]

    def shifted(self, offset: Array) -> "Categorical":
        """Two classes have one offset, on the second. More have one each."""
        offset = offset if offset.ndim == 3 else offset[..., None] * [0.0, 1.0]
        return Categorical(special.log_softmax(self.log_p + offset, axis=2))

    def sampled(self, rng: np.random.Generator) -> Array:
        """Classes by their positions."""
        return np.asarray((self.log_p + rng.gumbel(size=self.log_p.shape)).argmax(axis=2))

    def monitored(self) -> Array:
        """The centred logits."""
        log_p = np.moveaxis(self.log_p, 1, 0)
        return np.asarray((log_p - log_p.mean(axis=2, keepdims=True)).reshape(len(log_p), -1))


type Components = Continuous | Discrete | Categorical


def log_between(components: Any, low: Array, high: Array) -> Array:
    """The log probability of a y between `low` and `high`, which holds far into the tails."""

    def probit(y: Array) -> Array:
        if hasattr(components, "probit"):
            return np.asarray(components.probit(y))
        below, above = (np.maximum(p(y), 1e-300) for p in (components.cdf, components.sf))
        scores = np.where(below < above, special.ndtri(below), -special.ndtri(above))
        return np.where(np.isinf(y), y, scores)

    a = probit(low)
    b = probit(high)
    outer, inner = special.log_ndtr(np.where(a > -b, [-a, -b], [b, a]))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(inner < outer, outer + np.log(-np.expm1(inner - outer)), -np.inf)


def log_terms(components: Components, data: Data) -> Array:
    """Rows x draws: the log density of each row's `y`, or the log probability of its interval."""
    terms = components.logpdf(data.y[:, None])
    if data.schema.observation.interval_censored:
        low, high = data.ends
        censored = np.flatnonzero(low < high)
        terms[censored] = log_between(
            take_rows(components, censored), low[censored, None], high[censored, None]
        )
    return terms


def _arrays(components: Any) -> dict[str, Array]:
    names = [item.name for item in fields(components) if not item.metadata.get("constant")]
    return {name: getattr(components, name) for name in names}


def take_rows(components: Any, index: Array) -> Any:
    """The components of some rows."""
    arrays = _arrays(components)
    rows = max(len(array) for array in arrays.values())
    return replace(components, **{k: a[index] for k, a in arrays.items() if len(a) == rows})


def take_draws(components: Any, index: Array) -> Any:
    """The components whose draws `index` names, row by row."""
    chosen = {}
    for name, array in _arrays(components).items():
        full = np.broadcast_to(array, components.loc.shape + array.shape[2:])
        chosen[name] = full[np.arange(len(index))[:, None], index]
    return replace(components, **chosen)
