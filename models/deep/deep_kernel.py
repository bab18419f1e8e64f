"""Deep kernel learning (Wilson, Hu, Salakhutdinov and Xing, 2016), with every weight sampled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from uqzoo.base.arrays import Array, Draws
from uqzoo.base.errors import InputError, check_choice
from uqzoo.contract.form import constant
from uqzoo.contract.priors import Prior
from uqzoo.data.rows import Data
from uqzoo.families.shared.base import Signal, Variables
from uqzoo.models.bnn.kernels import outputs
from uqzoo.models.bnn.layers import ACTIVATIONS
from uqzoo.models.bnn.sizes import MAX_WEIGHTS, checked_widths
from uqzoo.models.bnn.state import Architecture
from uqzoo.models.deep.optimised import check_count
from uqzoo.models.deep.processes import deep_kernel_logp
from uqzoo.models.deep.warped import Warp, WarpedGP, signal


@dataclass(frozen=True, kw_only=True, repr=False)
class DeepKernel(WarpedGP):
    """A GP on a small network's features, which can learn a jump or a change of smoothness.

    With every entry of W, b and V standard normal, and n counting a layer's inputs:

        h₀ = (x - x̄) / lengthscale
        hₗ = activation(gain (Wₗ hₗ₋₁ / √n + bₗ))       for each hidden layer
        g  = V h / √n                                   the features
        f  ~ GP(intercept, amplitude² Matérn₅⸝₂(|g(x) - g(x')|))

    The paper optimises the weights, which overfits (Ober, Rasmussen and van der Wilk, 2021). Here
    NUTS samples them, with f at inducing points, and the chains often settle in different modes.
    The noise is the same everywhere. A network can give a far row the features of a near one, and
    is then too sure of it: heed `outside`.

    Parameters
    ----------
    hidden, activation
        As for `BNN`.
    n_features
        The network's outputs.
    n_inducing
        The most inducing points. They are placed among the inputs, and pass through the network.
    noise, exposure_column, censored_column, censoring, bounds, resolution
        For outliers, counts, detection limits, zeros and rounding. See `Observed`.
    effects, places
        Columns of groups for random effects, and a longitude and a latitude. See `Observed`.
    priors
        For `lengthscale` (one per input), `gain`, `amplitude`, `intercept` and `noise_sd`.

    References
    ----------
    Wilson, Hu, Salakhutdinov and Xing (2016). Deep kernel learning.

    Ober, Rasmussen and van der Wilk (2021). The promises and pitfalls of deep kernel learning.

    Examples
    --------
    >>> from uqzoo.models import DeepKernel
    >>> model = DeepKernel(hidden=4, n_inducing=10)
    >>> fitted = model.fit(X, y, seed=0, chains=2, draws=20)  # a short run
    >>> fitted.predict(X_new).mean().round()
    array([1., 9.])
    """

    hidden: int | Sequence[int] = (16, 16)
    activation: Literal["tanh", "relu", "ramp"] = "ramp"
    n_features: int = 2
    n_inducing: int = 40

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "hidden", checked_widths(self.hidden))
        check_choice("activation", self.activation, ACTIVATIONS)
        check_count("n_features", self.n_features, 1, 16)

    def prepare(self, data: Data) -> Mapping[str, Array]:
        state = super().prepare(data)
        architecture = Architecture(
            [data.z.shape[1], *checked_widths(self.hidden), self.n_features]
        )
        if architecture.n_weights > MAX_WEIGHTS:
            raise InputError(
                f"This network has {architecture.n_weights:,} weights, and the limit is "
                f"{MAX_WEIGHTS:,}. Use a smaller hidden."
            )
        return {**state, **architecture.stored()}

    def _warp_priors(self, data: Data) -> dict[str, Any]:
        return {
            "lengthscale": Prior("LogNormal", mu=np.log(data.schema.scale), sigma=1),
            "gain": Prior("LogNormal", mu=np.log(1.5), sigma=0.5),
        }

    def _signal(self, data: Data, p: Variables, last: list[Any], z: list[Any]) -> Signal:
        import pymc as pm
        import pytensor.tensor as pt

        from uqzoo.models.bnn.network import network, shared_integers

        architecture = Architecture.read(data.state)
        sizes = architecture.sizes
        reads, feeds = architecture.connections()
        pm.modelcontext(None).add_coord("connection", range(architecture.n_weights))
        is_bias = reads < 0
        feeds_hidden = feeds < sum(sizes[:-1])
        reads_input = ~is_bias & (reads < architecture.n_inputs)
        fan_in = np.repeat(sizes, sizes)[reads]
        # The features have no biases, since the kernel sees only their differences.
        unit = np.where(is_bias, np.where(feeds_hidden, 1.0, 0.0), fan_in**-0.5)
        per_input = p["gain"] * constant("input_sd", data.schema.scale) / p["lengthscale"]
        scales = pt.concatenate([np.ones(1), p["gain"][None], per_input])
        position = np.select([reads_input, feeds_hidden], [reads + 2, 1], 0)  # in `scales`
        sd = constant("unit", unit) * scales[constant("group", position)]
        raw = pm.Normal("weights_raw", dims="connection")
        weights = pm.Deterministic("weights", sd * raw, dims="connection")
        form = [shared_integers(sizes), shared_integers([ACTIVATIONS.index(self.activation)])]

        def warp(z: Any, inducing: Any, weights: Any) -> Any:
            return network(weights, z, sizes, self.activation)

        return signal(data, last, warp, deep_kernel_logp, [weights], [*z, *form])

    def _warp(self, data: Data, draw: Draws) -> Warp:
        weights = np.array(draw["weights"], dtype=float, order="C")
        sizes = Architecture.read(data.state).as_array()
        activation = ACTIVATIONS.index(self.activation)
        return lambda z: outputs(weights, np.array(z, order="C"), sizes, activation)[:, 0]

    def _start(self, data: Data, rng: np.random.Generator) -> dict[str, Array]:
        return {"weights_raw": 0.5 * rng.normal(size=Architecture.read(data.state).n_weights)}
