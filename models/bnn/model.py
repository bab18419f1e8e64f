"""A Bayesian neural network, for regression and classification."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from uqzoo.base.arrays import Array, Draws
from uqzoo.base.errors import InputError, check_choice
from uqzoo.contract import effects_and_imputation
from uqzoo.contract.labelled import Axes, numbers
from uqzoo.contract.plan import Plan, WarmUp
from uqzoo.contract.priors import Indexed, Prior, override, sized, variables
from uqzoo.contract.spec import Method, Task
from uqzoo.data.rows import Data, Rows
from uqzoo.families import family_named, likelihood_of
from uqzoo.families.censoring import as_observed
from uqzoo.families.normal_mixture import NormalMixtureNoise
from uqzoo.families.shared.base import Likelihood
from uqzoo.models.bnn.embedding import Embedding
from uqzoo.models.bnn.kernels import outputs, read_outputs
from uqzoo.models.bnn.layers import ACTIVATIONS
from uqzoo.models.bnn.run_length import default_run
from uqzoo.models.bnn.sizes import (
    SAMPLED,
    Limits,
    check_limits,
    checked_widths,
    default_widths,
    spare_inputs,
    with_linear_path,
)
from uqzoo.models.bnn.state import Architecture, Edges, network_inputs
from uqzoo.models.target_options import Observed
from uqzoo.predictive.families import Components

if TYPE_CHECKING:
    import pymc as pm

_STARTS = 32
_MINIBATCHES_WITH_TERMS = 32
#: The components of the noise's normal mixture, which the option `lumps` counts.
_DEFAULT_COMPONENTS = 3
_MOST_COMPONENTS = 8
_ROWS_FOR_COMPONENTS = 200
#: The scales that trade off against the weights.
_SCALES = (
    "lengthscale",
    "roughness",
    "relative_roughness",
    "logarithm_scale",
    "contrast_scale",
    "gain",
    "amplitude",
    "linearity",
    "lumpiness",
)
_BY_INPUT = ("lengthscale", "relative_roughness", "logarithm_scale")
_DIMS = {**dict.fromkeys(_BY_INPUT, "input"), "gain": "layer"}


@dataclass(frozen=True, kw_only=True, repr=False)
class BNN(Observed):
    """A multilayer perceptron whose weights, and the scales of their priors, are all sampled.

    It reads each input x, and k soft steps of it, at its quantiles and beyond its ends. It also
    reads the standardised logs l of skewed amounts, and the contrasts c of correlated inputs, which
    are their minor principal components. With every entry of W, b, V, L and u standard normal, and
    n counting a layer's inputs without s, l and c:

        s  = 2 sd(x) roughness relative_roughness tanh((x - centre) / width) / √k
        h₀ = ((x - x̄, s - s̄) / lengthscale, logarithm_scale l, contrast_scale c)
        hₗ = activation(gainₗ (Wₗ hₗ₋₁ / √n + bₗ))           for each hidden layer
        f  = intercept + amplitude V h / √n + linearity L h₀ / √n       h is the last one
        σ  = noise_sd exp(5 tanh(noise_variation u·h / 5√n))
        y  = f + σe, a count with the mean eᶠ, or a class with the probabilities softmax(f)

    In the first layer each entry w of W becomes 0.35 (w + w³). That prior is heavy-tailed, so a
    unit tends to read few inputs. The path through L is an additive model beside the network.

    The noise is heteroscedastic. e is Student's t, or a normal mixture with `lumps` components, as
    in a mixture density network. One component is standard. The means, sds and weights of the
    others are further outputs, scaled by `lumpiness`.

    Weights and their scales trade off against each other, so convergence is judged on predictions
    and on the noise. The chains nearly always settle in different modes. `fit.health` then says
    that the predictions are an ensemble's, and `fit.loo(repair=True)` checks them on held-out rows.
    A network can be sure of itself far from the data: heed `outside`.

    Parameters
    ----------
    hidden
        The units in each hidden layer, such as `(16, 16)`. By default, three layers of 16, which
        widen to 32 on large tables.
    activation
        `"ramp"`, which is a smooth ReLU, `"tanh"` or `"relu"`.
    noise, exposure_column, censored_column, censoring, bounds, resolution
        For outliers, counts, detection limits, zeros and rounding. See `Observed`.
    effects, places
        Columns of groups for random effects, and a longitude and a latitude. See `Observed`.
    varying_noise
        Whether continuous noise is heteroscedastic: whether its size depends on the inputs.
    lumps
        The number of mixture components in the noise. By default 3 where Gaussian noise varies
        under its default priors and at most half the rows are censored or at a bound, and
        otherwise 1.
    priors
        For `lengthscale`, `relative_roughness` and `logarithm_scale` (one per input), `roughness`,
        `contrast_scale`, `gain` (one per layer), `amplitude`, `linearity`, `intercept` (Normal),
        `noise_sd`, `noise_variation` and `lumpiness`. A `roughness` of 0 turns the steps off, and a
        `linearity` of 0 the path. Given a `lengthscale`, it reads no logs or contrasts.

    References
    ----------
    Neal (1996). Bayesian Learning for Neural Networks.

    Bishop (1994). Mixture density networks.

    Gorishniy, Rubachev and Babenko (2022). On embeddings for numerical features in tabular deep
    learning.

    Examples
    --------
    >>> from uqzoo.models import BNN
    >>> network = BNN(hidden=8).fit(X, y, seed=0, chains=2, draws=50)  # a short run
    >>> network.predict(X_new).mean().round()
    array([1., 9.])
    """

    hidden: int | Sequence[int] | None = None
    activation: Literal["tanh", "relu", "ramp"] = "ramp"
    varying_noise: bool = True
    lumps: int | None = None

    tasks: ClassVar[tuple[Task, ...]] = ("regression", "classification")
    methods: ClassVar[tuple[Method, ...]] = ("nuts", "laplace", "advi")
    _limits: ClassVar[Limits] = SAMPLED

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("activation", self.activation, ACTIVATIONS)
        check_choice("varying_noise", self.varying_noise, (True, False))
        if self.hidden is not None:
            object.__setattr__(self, "hidden", checked_widths(self.hidden))
        if self.lumps is not None:
            check_choice("lumps", self.lumps, range(1, _MOST_COMPONENTS + 1))
        if (self.lumps or 1) > 1 and not self._allows_mixture():
            raise InputError("Several lumps need Gaussian noise that varies. Leave lumps out.")
        intercept = self.priors.get("intercept")
        if isinstance(intercept, Prior) and intercept.family != "Normal":
            raise InputError("The intercept's prior is Gaussian. Use Prior('Normal', ...).")

    def prepare(self, data: Data) -> Mapping[str, Array]:
        if data.n_classes and (self.lumps or 1) > 1:
            raise InputError("Classes have no noise. Leave lumps out.")
        gains = max(numbers(value).size for value in _numbers_in(self.priors.get("gain", 1.0)))
        usual = default_widths(len(data), data.z.shape[1], self._n_outputs(data), gains)
        hidden = usual if self.hidden is None else checked_widths(self.hidden)
        architecture = Architecture([data.z.shape[1], *hidden, self._n_outputs(data)])
        check_limits(len(data), architecture, self._limits)
        state = self._form(data, architecture)
        self._check_priors(replace(data, state=state))
        # A straight line in ln y is an exponential in y, which one mistyped input would send far.
        observation = data.schema.observation
        is_log = "log" in (observation.transform, observation.link)
        return state | (Edges.learnt(data.z).stored() if is_log else {})

    def _form(self, data: Data, perceptron: Architecture) -> dict[str, Array]:
        """The state of the `perceptron` with a linear path and features, as room allows."""
        joined = with_linear_path(len(data), perceptron.sizes, data.n_logits or 1, self._limits)
        room = spare_inputs(len(data), joined, self._limits)
        # Logs and contrasts would let in an input that the user's lengthscale has turned off.
        embedding = Embedding.learnt(data, room, has_ratios="lengthscale" not in self.priors)
        whole = replace(joined, sizes=[joined.n_inputs + embedding.n_features, *joined.sizes[1:]])
        return whole.stored() | embedding.stored()

    def prepare_again(self, data: Data) -> Mapping[str, Array]:
        state = dict(data.state)
        if "edges" in state:
            state |= Edges.learnt(data.z).stored()
        if embedding := Embedding.read(state):
            state |= embedding.learnt_again(data).stored()
        return state

    def _check_priors(self, data: Data) -> None:
        layers = len(Architecture.read(data.state).hidden)
        axes: dict[str, Axes] = {
            **{name: [data.schema.features] for name in _BY_INPUT},
            "gain": [range(1, layers + 1)],
            "intercept": [data.schema.logits or [data.schema.target]],
        }
        for name, prior in self._priors(data, layers).items():
            if isinstance(prior, Indexed):
                axes[name], prior = [prior.labels], prior.prior
            for value in _numbers_in(prior):
                sized(name, value, axes.get(name, ()))
            divides = name in ("lengthscale", family_named(self.noise).scale_parameter)
            if divides and not isinstance(prior, Prior) and numbers(prior).min() == 0:
                raise InputError(f"A fixed {name} cannot be zero. Give it a positive value.")

    def _allows_mixture(self) -> bool:
        """A normal mixture stands in for Gaussian noise alone, and never for another family."""
        return family_named(self.noise).conjugate and self.varying_noise

    def _n_components(self, data: Data) -> int:
        """The number of mixture components in the noise."""
        if data.n_logits:
            return 1
        if data.state:  # an old fit may have fewer than today's default, so its outputs decide
            return Architecture.read(data.state).n_outputs // 3 + 1
        if self.lumps:
            return self.lumps
        has_own_priors = "noise_sd" in self.priors or "noise_variation" in self.priors
        # Censored rows say little of the noise's shape, and a narrow component walls a chain in.
        is_mostly_censored = np.isinf(data.ends).any(axis=0).mean() > 0.5
        is_learnable = self._allows_mixture() and not (has_own_priors or is_mostly_censored)
        return _DEFAULT_COMPONENTS if is_learnable else 1

    def _n_outputs(self, data: Data) -> int:
        """One for each class. Or f, any scale of the noise, and three for each later component."""
        if data.n_logits:
            return data.n_logits
        first = 2 if self._is_heteroscedastic(data) else 1
        return first + 3 * (self._n_components(data) - 1)

    def _likelihood(self, data: Data) -> Likelihood:
        if self._n_components(data) > 1:
            return as_observed(NormalMixtureNoise(), data)
        return likelihood_of(data, self.noise, symmetric=True, nonlinear=True)

    def _is_heteroscedastic(self, data: Data) -> bool:
        has_scale = family_named(self.noise).scale_parameter is not None
        return self.varying_noise and has_scale and not data.n_logits

    def _priors(self, data: Data, layers: int) -> dict[str, Any]:
        schema = data.schema
        centre = 0.0 if data.n_logits else schema.y_centre
        spread = 2.5 if data.n_logits else schema.y_scale
        is_ramp = self.activation == "ramp"
        later_gain = 2 if is_ramp else 2**0.5
        amplitude = spread / 2 if is_ramp else spread
        defaults = {
            "lengthscale": Prior("LogNormal", mu=np.log(schema.scale), sigma=1),
            "gain": Prior("LogNormal", mu=np.log([2] + [later_gain] * (layers - 1)), sigma=0.5),
            "amplitude": Prior("LogNormal", mu=np.log(amplitude), sigma=0.75),
            "intercept": Prior("Normal", mu=centre, sigma=spread),
            **self._likelihood(data).priors(data),
        }
        if self._is_heteroscedastic(data):
            defaults["noise_variation"] = Prior("HalfNormal", sigma=1)
        if self._n_components(data) > 1:
            defaults["lumpiness"] = Prior("LogNormal", mu=np.log(0.2), sigma=1)
        if Embedding.read(data.state):
            # With looser priors on the noise, a few dozen rows are taken for noise of an odd shape.
            tighter = {
                "noise_variation": Prior("LogNormal", mu=np.log(0.25), sigma=0.8),
                "lumpiness": Prior("LogNormal", mu=np.log(0.1), sigma=1),
            }
            defaults |= {name: prior for name, prior in tighter.items() if name in defaults}
            defaults |= {
                "lengthscale": Prior("LogNormal", mu=np.log(schema.scale) + 0.5, sigma=1.4),
                "roughness": Prior("LogNormal", mu=np.log(0.3), sigma=1),
                "relative_roughness": Prior("LogNormal", mu=0, sigma=1),
                "logarithm_scale": Prior("LogNormal", mu=-0.5, sigma=1.4),
                "contrast_scale": Prior("LogNormal", mu=np.log(0.15), sigma=1.5),
                "linearity": Prior("LogNormal", mu=np.log(0.3 * spread), sigma=1),
            }
        return override(defaults, self.priors)

    def program(self, data: Data) -> "pm.Model":
        import pymc as pm

        from uqzoo.models.bnn import network

        priors = self._priors(data, len(Architecture.read(data.state).hidden))
        intercept = priors.pop("intercept")
        with pm.Model(coords=network.coords(data)) as program:
            p = variables(priors, _DIMS) | effects_and_imputation.variables(data, self.priors)
            weights = network.scaled(data, self._standard_weights(data), p, intercept)
            f = network.signal(data, weights, self.activation, self._is_heteroscedastic(data))
            self._likelihood(data).observe_signal(data, f, p)
        return program

    def _standard_weights(self, data: Data) -> Any:
        """The weights before their scales, in the current program."""
        import pymc as pm

        return pm.Normal("weights_raw", dims="connection")

    def unmixes(self) -> bool:
        return not self.priors.keys() & _BY_INPUT

    def plan(self, data: Data) -> Plan:
        rng = np.random.default_rng(0)
        size = Architecture.read(data.state).n_weights
        # Mixture components that start alike seldom separate, whereas needless ones soon shrink.
        # So they start far apart, unless the rows are so few that components would fit them for f.
        apart = np.clip((len(data) / _ROWS_FOR_COMPONENTS) ** 1.5, 0.1, 1.0)
        free = {} if "lumpiness" in self.priors else {"lumpiness": float(apart)}
        run = default_run(len(data), self._most_minibatches(data))
        return Plan(
            chains=run.chains,
            draws=run.draws,
            tune=run.tune,
            max_depth=run.max_depth,
            target_accept=0.9,
            warm_up=WarmUp(
                held=(*_SCALES, "noise_variation"),
                cheaper_data={"shortcuts": [1, 1]},
                minibatch_data={"shortcuts": [1, run.minibatches]},
                minibatches=run.minibatches,
                adam_steps=run.adam_steps,
                langevin_steps=run.langevin_steps,
            ),
            geometry="separate",
            starts=[{"weights_raw": 0.5 * raw, **free} for raw in rng.normal(size=(_STARTS, size))],
            climb=100,
            unused=("weights_raw",),
            nuisance=("weights_raw", "weights", *_SCALES),
        )

    def _most_minibatches(self, data: Data) -> int:
        """Only the compiled likelihood skips rows. What a program does around it reads them all."""
        if self._likelihood(data).compiled_score(has_terms=False) is None:
            return 1
        has_terms = effects_and_imputation.has_terms(data) or data.schema.support.inflated
        return _MINIBATCHES_WITH_TERMS if has_terms else len(data)

    def components(self, data: Data, draws: Draws, rows: Rows) -> Components:
        """Activations are never held for more than one draw and one block of rows."""
        top = self._outputs(data, draws, rows)
        f, log_scale = read_outputs(top, data, self._is_heteroscedastic(data))
        return self._likelihood(data).components(np.ascontiguousarray(f), draws, rows, log_scale)

    def _outputs(self, data: Data, draws: Draws, rows: Rows) -> Array:
        """The network's outputs, as rows x draws x outputs."""
        weights = np.array(draws["weights"], dtype=float, order="C")
        z = np.array(network_inputs(rows.z, data.state), dtype=float, order="C")
        sizes = Architecture.read(data.state).as_array()
        return outputs(weights, z, sizes, ACTIVATIONS.index(self.activation))


def _numbers_in(prior: Any) -> list[Any]:
    """A prior's parameters, or its fixed value."""
    return list(dict(prior.parameters).values()) if isinstance(prior, Prior) else [prior]
