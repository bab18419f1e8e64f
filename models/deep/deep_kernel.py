"""Deep kernel learning (Wilson, Hu, Salakhutdinov and Xing, 2016), with every weight sampled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from uqzoo.base.arrays import Array, Draws
from uqzoo.base.errors import InputError, check_choice
from uqzoo.contract.priors import Prior
from uqzoo.data.rows import Data
from uqzoo.families.base import Signal, Variables
from uqzoo.models.bnn.kernels import outputs
from uqzoo.models.bnn.layers import ACTIVATIONS
from uqzoo.models.bnn.sizes import MAX_WEIGHTS, checked_widths, count_weights
from uqzoo.models.deep.optimised import check_count, ends
from uqzoo.models.deep.processes import deep_kernel_logp
from uqzoo.models.deep.warped import Warp, Warped, signal


@dataclass(frozen=True, kw_only=True, repr=False)
class DeepKernel(Warped):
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
        For outliers, counts, detection limits, zeros and rounding. See `models.observed.Observed`.
    effects, places
        Columns of groups, and a longitude and a latitude. See `models.observed.Observed`.
    priors
        For `lengthscale` (one per input), `gain`, `amplitude`, `intercept` and `noise_sd`.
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
        sizes = [data.z.shape[1], *checked_widths(self.hidden), self.n_features]
        if (weights := count_weights(sizes)) > MAX_WEIGHTS:
            raise InputError(
                f"This network has {weights:,} weights, and the limit is {MAX_WEIGHTS:,}. Use a "
                "smaller hidden."
            )
        return {**state, "sizes": np.array(sizes, dtype=np.int64)}

    def _warp_priors(self, data: Data) -> dict[str, Any]:
        return {
            "lengthscale": Prior("LogNormal", mu=np.log(data.schema.scale), sigma=1),
            "gain": Prior("LogNormal", mu=np.log(1.5), sigma=0.5),
        }

    def _signal(self, data: Data, p: Variables, last: list[Any], z: Any) -> Signal:
        import pymc as pm
        import pytensor
        import pytensor.tensor as pt

        from uqzoo.models.bnn.network import network

        sizes = data.state["sizes"]
        reads, feeds = ends(data.state["sizes"])
        pm.modelcontext(None).add_coord("weight", range(len(reads)))
        inner = feeds < sizes[:-1].sum()
        first = (reads >= 0) & (reads < sizes[0])
        unit = np.where(reads < 0, inner, np.repeat(sizes, sizes)[reads] ** -0.5)
        per_input = p["gain"] * pm.Data("input_sd", data.schema.scale) / p["lengthscale"]
        scales = pt.concatenate([np.ones(1), p["gain"][None], per_input])
        sd = pm.Data("unit", unit) * scales[pm.Data("group", np.where(first, reads + 2, inner))]
        raw = pm.Normal("weights_raw", dims="weight")
        weights = pm.Deterministic("weights", sd * raw, dims="weight")
        options = (sizes, [ACTIVATIONS.index(self.activation)])
        form = [pytensor.shared(np.array(v, dtype=np.int64)) for v in options]

        def warp(weights: Any, z: Any, *form: Any) -> Any:
            return network(weights, z, sizes.tolist(), self.activation)

        return signal(data, last, warp, deep_kernel_logp, [weights], [z, *form])

    def _warp(self, data: Data, draw: Draws) -> Warp:
        weights = np.array(draw["weights"], dtype=float, order="C")
        form = np.array(data.state["sizes"], dtype=np.int64), ACTIVATIONS.index(self.activation)
        return lambda z: outputs(weights, np.array(z, order="C"), *form)[:, 0]

    def _start(self, data: Data, rng: np.random.Generator) -> dict[str, Array]:
        return {"weights_raw": 0.5 * rng.normal(size=count_weights(data.state["sizes"].tolist()))}
