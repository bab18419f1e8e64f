"""A Bayesian neural network, for regression and classification."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from uqzoo.api.model import Model
from uqzoo.base.arrays import Array, Draws, chunks
from uqzoo.base.errors import InputError, check_choice
from uqzoo.contract.priors import Prior, override, sized, variable
from uqzoo.contract.spec import Method, Plan, Task
from uqzoo.data.rows import Data, Rows
from uqzoo.models.noise import EXTRA_DF, noise_prior
from uqzoo.predictive.families import Categorical, Components, Normal, StudentT

if TYPE_CHECKING:
    import pymc as pm

MAX_ROWS, MAX_WEIGHTS = 50_000, 5_000
#: The most rows x weights, which is what a gradient's cost grows with.
MAX_WORK = 100_000_000
#: Up to this many rows the chains can mix, so the defaults aim at that and not at an ensemble.
_FEW_ROWS = 150
_STARTS = 16
_DIMS = {"lengthscale": "input", "gain": "layer"}


@dataclass(frozen=True, kw_only=True, repr=False)
class BNN(Model):
    """A multilayer perceptron whose weights, and the scales of their priors, are all sampled.

    With every entry of W, b, V and u standard normal, and n counting a layer's inputs:

        h₀ = (x - x̄) / lengthscale
        hₗ = activation(gainₗ (Wₗ hₗ₋₁ / √n + bₗ))           for each hidden layer
        f  = intercept + amplitude V h / √n                  from the last one
        σ  = noise_sd exp(5 tanh(noise_variation u·h / 5√n))
        y  ~ N(f, σ²), or f + σt, or softmax(f) for classes

    Weights and their scales trade off against each other, so convergence is judged on predictions
    and on the noise. On all but small tables the chains settle in different modes. `fit.health`
    then says that the predictions are an ensemble's, and that LOO and evidence are doubtful. A
    network can be sure of itself far from the data, where tanh units level off: heed `outside`.

    Parameters
    ----------
    hidden
        The units in each hidden layer, such as `(16, 16)`. By default it suits the table's size.
    activation
        `"tanh"` or `"relu"`.
    noise
        `"student"` resists outliers, and has `noise_scale` and `extra_df` in place of `noise_sd`.
    varying_noise
        Whether the size of the noise depends on the inputs.
    priors
        For `lengthscale` (one per input), `gain` (one per layer), `amplitude`, `intercept`
        (Normal), `noise_sd` and `noise_variation`.
    """

    hidden: int | Sequence[int] | None = None
    activation: Literal["tanh", "relu"] = "tanh"
    noise: Literal["gaussian", "student"] = "gaussian"
    varying_noise: bool = True

    tasks: ClassVar[tuple[Task, ...]] = ("regression", "classification")
    methods: ClassVar[tuple[Method, ...]] = ("nuts", "laplace", "advi")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("activation", self.activation, ("tanh", "relu"))
        check_choice("noise", self.noise, ("gaussian", "student"))
        check_choice("varying_noise", self.varying_noise, (True, False))
        if self.hidden is not None:
            object.__setattr__(self, "hidden", _widths(self.hidden))
        intercept = self.priors.get("intercept")
        if isinstance(intercept, Prior) and intercept.family != "Normal":
            raise InputError("The intercept's prior is Gaussian. Use Prior('Normal', ...).")

    def prepare(self, data: Data) -> Mapping[str, Array]:
        if data.n_classes and self.noise != "gaussian":
            raise InputError("Classes have no noise. Leave noise out.")
        hidden = _default_widths(*data.z.shape) if self.hidden is None else _widths(self.hidden)
        sizes = [data.z.shape[1], *hidden, data.n_classes or 1 + self.varying_noise]
        _check_limits(len(data), sizes)
        shapes = {"lengthscale": (sizes[0],), "gain": (len(hidden),)}
        shapes["intercept"] = (data.n_classes or 1,)
        for name, prior in self._priors(data, len(hidden)).items():
            for value in dict(prior.parameters).values() if isinstance(prior, Prior) else [prior]:
                sized(name, value, shapes.get(name, ()))
            divides = name in ("lengthscale", "noise_sd", "noise_scale")
            if divides and not isinstance(prior, Prior) and np.min(prior) == 0:
                raise InputError(f"A fixed {name} cannot be zero. Give it a positive value.")
        return {"sizes": np.array(sizes, dtype=np.int64)}

    def _priors(self, data: Data, layers: int) -> dict[str, Any]:
        schema = data.schema
        centre, spread = (0.0, 2.5) if data.n_classes else (schema.y_centre, schema.y_scale)
        defaults = {
            "lengthscale": Prior("LogNormal", mu=np.log(schema.scale), sigma=1),
            "gain": Prior("LogNormal", mu=np.log([2] + [2**0.5] * (layers - 1)), sigma=0.5),
            "amplitude": Prior("LogNormal", mu=np.log(spread), sigma=0.75),
            "intercept": Prior("Normal", mu=centre, sigma=spread),
        }
        if not data.n_classes:
            if self.noise == "student":
                defaults.update(noise_scale=noise_prior(spread), extra_df=EXTRA_DF)
            else:
                defaults["noise_sd"] = noise_prior(spread)
            if self.varying_noise:
                defaults["noise_variation"] = Prior("HalfNormal", sigma=1)
        return override(defaults, self.priors)

    def program(self, data: Data) -> "pm.Model":
        import pymc as pm
        import pytensor.tensor as pt

        from uqzoo.models.bnn.network import observe_network

        layers = len(data.state["sizes"]) - 2
        priors = self._priors(data, layers)
        mean, unit, group, source = _layout(data, priors.pop("intercept"))
        coords = {
            "obs": range(len(data)),
            "input": data.schema.features,
            "layer": range(1, layers + 1),
            "weight": range(len(mean)),
        }
        with pm.Model(coords=coords) as program:
            p = {name: variable(name, prior, _DIMS.get(name, ())) for name, prior in priors.items()}
            one = np.ones(1)
            top = [p[name][None] if name in p else one for name in ("amplitude", "noise_variation")]
            by_group = pt.concatenate([one, *top, p["gain"]])[pm.Data("group", group)]
            per_input = pm.Data("input_sd", data.schema.scale) / p["lengthscale"]
            by_input = pt.concatenate([one, per_input])[pm.Data("source", source)]

            raw = pm.Normal("weights_raw", dims="weight")
            sd = pm.Data("unit", unit) * by_group * by_input
            weights = pm.Deterministic("weights", pm.Data("mean", mean) + sd * raw, dims="weight")

            scale = p.get("noise_sd", p.get("noise_scale"))
            df = 2 + p["extra_df"] if "extra_df" in p else None
            observe_network(data, weights, self.activation == "relu", scale, df)
        return program

    def plan(self, data: Data) -> Plan:
        rng, size = np.random.default_rng(0), _count_weights(data.state["sizes"].tolist())
        few, costly = len(data) <= _FEW_ROWS, len(data) * size > 1_500_000
        return Plan(
            draws=700 if few else 100 if costly else 200,
            tune=150 if costly else 200,
            max_depth=7 if few else 8,
            target_accept=0.95 if few else 0.9,
            geometry="separate",
            starts=[{"weights_raw": rng.standard_normal(size)} for _ in range(_STARTS)],
            climb=100,
            nuisance=("weights_raw", "weights", "lengthscale", "gain", "amplitude"),
            extend=False,
        )

    def components(self, data: Data, draws: Draws, rows: Rows) -> Components:
        """Activations are never held for more than one draw and one block of rows."""
        from uqzoo.models.bnn.kernels import NOISE_REACH, outputs

        weights, z = (np.array(a, dtype=float, order="C") for a in (draws["weights"], rows.z))
        sizes = np.array(data.state["sizes"], dtype=np.int64)
        top = outputs(weights, z, sizes, self.activation == "relu")
        if data.n_classes:
            for some in chunks(len(top), 32):  # in place, since this array may be large
                top[some] = Categorical.from_logits(top[some]).log_p
            return Categorical(top)
        mean = np.ascontiguousarray(top[..., 0])
        scale = draws["noise_scale" if self.noise == "student" else "noise_sd"]
        if self.varying_noise:
            scale = scale * np.exp(NOISE_REACH * np.tanh(top[..., 1] / NOISE_REACH))
        if self.noise == "student":
            return StudentT(mean, scale, 2 + draws["extra_df"])
        return Normal(mean, scale)


def _widths(hidden: Any) -> tuple[int, ...]:
    widths = list(hidden) if np.iterable(hidden) else [hidden]
    whole = all(isinstance(w, Integral) and not isinstance(w, bool) for w in widths)
    if not (widths and whole and min(widths) >= 1):
        raise InputError(
            f"hidden must give the units in each hidden layer, such as 32 or (16, 16), not "
            f"{hidden!r}. For no hidden layer, use Linear."
        )
    return tuple(int(width) for width in widths)


def _default_widths(rows: int, inputs: int) -> tuple[int, ...]:
    """One wide layer for few rows and otherwise two, with a narrower first for many inputs."""
    room = min(MAX_WEIGHTS, MAX_WORK // rows) // 2 // (inputs + 1)
    first, *later = (32,) if rows <= _FEW_ROWS else (16, 16)
    return (max(min(first, room), 4), *later)


def _count_weights(sizes: Sequence[int]) -> int:
    return sum((inputs + 1) * units for inputs, units in pairwise(sizes))


def _check_limits(rows: int, sizes: Sequence[int]) -> None:
    weights, most = _count_weights(sizes), min(MAX_WEIGHTS, MAX_WORK // rows)
    if rows > MAX_ROWS:
        raise InputError(
            f"BNN takes at most {MAX_ROWS:,} rows, and X has {rows:,}. Fit a random sample of the "
            "rows, or use Linear or Polynomial, which take them all."
        )
    if weights > most:
        raise InputError(
            f"This network has {weights:,} weights, for {sizes[0]} inputs, and the limit at "
            f"{rows:,} rows is {most:,}. Use a smaller hidden, fewer inputs or levels, or Linear."
        )


def _layout(data: Data, intercept: Any) -> tuple[Array, Array, Array, Array]:
    """For each weight: its prior mean, the fixed factor of its prior sd, and its two learnt ones.

    The first learnt factor is a position in (1, amplitude, noise_variation, *gain). The second is
    0, or else the input that the weight reads, counted from 1.
    """
    sizes, targets = data.state["sizes"].tolist(), data.n_classes or 1
    known = not isinstance(intercept, Prior)
    centre, spread = (intercept, 0.0) if known else (intercept["mu"], intercept["sigma"])
    parts: list[tuple[Any, ...]] = []
    for layer, (inputs, units) in enumerate(pairwise(sizes)):
        source = np.tile(np.arange(1, inputs + 1), units) if layer == 0 else 0
        if layer < len(sizes) - 2:
            parts += [(0.0, np.full(units * inputs, inputs**-0.5), 3 + layer, source)]
            parts += [(0.0, np.ones(units), 3 + layer, 0)]
        else:  # the noise's output has no bias of its own: noise_sd plays that part
            group = np.repeat(np.where(np.arange(units) < targets, 1, 2), inputs)
            parts += [(0.0, np.full(units * inputs, inputs**-0.5), group, 0)]
            parts += [(centre, sized("intercept", spread, (targets,)), 0, 0)]
            parts += [(0.0, np.zeros(units - targets), 0, 0)]
    columns = zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
    mean, unit, group, source = (np.concatenate(column) for column in columns)
    return mean, unit, group, source
