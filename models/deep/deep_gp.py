"""A deep Gaussian process (Damianou and Lawrence, 2013) of two layers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array, Draws
from uqzoo.contract.form import constant
from uqzoo.contract.priors import Prior
from uqzoo.data.rows import Data
from uqzoo.families.shared.base import Signal, Variables
from uqzoo.models.deep.processes import deep_gp_logp
from uqzoo.models.deep.state import Inducing
from uqzoo.models.deep.warped import Warp, WarpedGP, matern, plain_layer, signal
from uqzoo.models.gp.conditioning import Features


@dataclass(frozen=True, kw_only=True, repr=False)
class DeepGP(WarpedGP):
    """A GP on the outputs of GPs, which stretch the inputs where the function changes fast.

        uⱼ ~ GP(0, inner_amplitude² Matérn₅⸝₂(|x - x'| / inner_lengthscale)),  one per input
        g  = (x - x̄) / lengthscale + u(x)
        f  ~ GP(intercept, amplitude² Matérn₅⸝₂(|g(x) - g(x')|))

    The inner mean is the identity (Salimbeni and Deisenroth, 2017), so that with no
    `inner_amplitude` this is a plain GP. Where the paper has a variational bound, NUTS samples both
    layers at the same inducing points. The chains often settle in different modes. No noise passes
    between the layers, and that of y is the same everywhere.

    Parameters
    ----------
    n_inducing
        The most inducing points, which are the finite basis of each layer.
    noise, exposure_column, censored_column, censoring, bounds, resolution
        For outliers, counts, detection limits, zeros and rounding. See `Observed`.
    effects, places
        Columns of groups for random effects, and a longitude and a latitude. See `Observed`.
    priors
        For `lengthscale` and `inner_lengthscale` (one per input), `inner_amplitude`, `amplitude`,
        `intercept` and `noise_sd`.

    References
    ----------
    Damianou and Lawrence (2013). Deep Gaussian processes.

    Salimbeni and Deisenroth (2017). Doubly stochastic variational inference for deep Gaussian
    processes.

    Examples
    --------
    >>> from uqzoo.models import DeepGP
    >>> model = DeepGP(n_inducing=10)
    >>> fitted = model.fit(X, y, seed=0, chains=2, draws=20)  # a short run
    >>> fitted.predict(X_new).mean().round()
    array([1., 9.])
    """

    def _warp_priors(self, data: Data) -> dict[str, Any]:
        root_inputs = np.sqrt(len(data.schema.scale))
        return {
            "lengthscale": Prior(
                "LogNormal", mu=np.log(1.5 * root_inputs * data.schema.scale), sigma=1
            ),
            "inner_lengthscale": Prior(
                "LogNormal", mu=np.log(root_inputs * data.schema.scale), sigma=1
            ),
            "inner_amplitude": Prior("LogNormal", mu=np.log(0.5 / root_inputs), sigma=0.75),
        }

    def _signal(self, data: Data, p: Variables, last: list[Any], z: list[Any]) -> Signal:
        import pymc as pm
        import pytensor.tensor as pt

        inner = p["inner_amplitude"] * pm.Normal("inner_raw", dims=("inducing", "input"))
        lengths = pt.stack([p["lengthscale"], p["inner_lengthscale"]])
        scales = constant("input_sd", data.schema.scale) / lengths

        def warp(z: Any, inducing: Any, inner: Any, scales: Any) -> Any:
            return z * scales[0] + plain_layer(z * scales[1], inducing * scales[1], inner)

        return signal(data, last, warp, deep_gp_logp, [inner, scales], z)

    def _warp(self, data: Data, draw: Draws) -> Warp:
        outer = data.schema.scale / draw["lengthscale"][0]
        inner = data.schema.scale / draw["inner_lengthscale"][0]
        basis = Features(matern(lambda z: z * inner, 1.0), Inducing.read(data.state).points)
        raw = draw["inner_amplitude"][0] * draw["inner_raw"][0]
        return lambda z: z * outer + basis(z) @ raw

    def _start(self, data: Data, rng: np.random.Generator) -> dict[str, Array]:
        return {"inner_raw": 0.3 * rng.normal(size=Inducing.read(data.state).points.shape)}
