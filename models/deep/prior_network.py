"""A Dirichlet prior network (Malinin and Gales, 2018), trained by the reverse KL (2019)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from uqzoo.base.arrays import Array, Draws, resample, some_rows
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.contract.form import by_row, constant, is_plain, textbook
from uqzoo.contract.plan import Plan, WarmUp
from uqzoo.contract.priors import variables
from uqzoo.contract.spec import Task
from uqzoo.data.rows import Data, Rows
from uqzoo.models.bnn.layers import ACTIVATIONS
from uqzoo.models.bnn.state import Architecture
from uqzoo.models.deep.concentrations import concentrations, log_likelihood, remainder
from uqzoo.models.deep.optimised import Optimised
from uqzoo.models.deep.state import OutOfDistribution
from uqzoo.predictive.dirichlet import Dirichlet
from uqzoo.predictive.families import Components

if TYPE_CHECKING:
    import pymc as pm

#: The number of out-of-distribution rows that are generated.
_GENERATED = 1000
#: The largest sd of the noise that generates them, in the inputs' standard deviations.
_FURTHEST = 30.0
#: Their total weight in the loss, as a share of the training rows.
_WEIGHT = 0.3
#: For that weight, a smaller table counts as this many rows.
_LEAST_ROWS = 300


@dataclass(frozen=True, kw_only=True, repr=False)
class PriorNetwork(Optimised):
    """One network that gives a Dirichlet over the class probabilities, and is flat far from data.

        α = 1 + exp(f(x))       for the outputs f of the `BNN`'s network
        π ~ Dirichlet(α),  y ~ Categorical(π)

    It minimises KL(Dirichlet(α) ‖ target). At a training row the target is 1 + `precision` for its
    class, and 1 for the others. At rows generated away from the data it is flat. This is the
    reverse KL of the later paper: the first one's takes overlapping classes for unseen ones.

    `decompose` is in closed form. `aleatoric` is the data's part, E H(π), and `epistemic` the
    distributional one, the mutual information of y and π. That says how unlike the training rows a
    row is, and not how wrong the network may be. A flat Dirichlet has much of both. It is no
    posterior: it has no evidence, and is scored by K-fold.

    Parameters
    ----------
    precision
        The concentration that the target adds for a training row's class. By default, the number
        of rows.
    hidden, activation, priors
        As for `BNN`, but by default with two layers of 32.

    References
    ----------
    Malinin and Gales (2018). Predictive uncertainty estimation via prior networks.

    Malinin and Gales (2019). Reverse KL-divergence training of prior networks: improved
    uncertainty and adversarial robustness.

    Examples
    --------
    >>> from uqzoo.models import PriorNetwork
    >>> fitted = PriorNetwork(hidden=8).fit(X, labels, seed=0, tune=8)  # a short run
    >>> fitted.predict(X_new).mode().tolist()
    ['low', 'high']
    """

    precision: float | None = None

    tasks: ClassVar[tuple[Task, ...]] = ("classification",)

    def __post_init__(self) -> None:
        super().__post_init__()
        given = 1 if self.precision is None else self.precision
        if not (isinstance(given, Real) and 1 <= given <= 1e6):
            raise InputError(f"precision must be a number from 1 to a million, not {given!r}.")

    def prepare(self, data: Data) -> Mapping[str, Array]:
        if not data.n_classes:
            raise InputError(
                f"PriorNetwork is for classes, and the target {data.schema.target!r} holds "
                f"numbers. If they are labels, pass {option('task', 'classification')}. Or use "
                "DeepEnsemble."
            )
        if data.is_weighted or not data.n_logits:
            raise InputError("PriorNetwork takes no weights and no ordered levels. Use BNN.")
        return {**super().prepare(data), **OutOfDistribution(_away_from(data.z)).stored()}

    def prepare_again(self, data: Data) -> Mapping[str, Array]:
        return {**data.state, **OutOfDistribution(_away_from(data.z)).stored()}

    def program(self, data: Data) -> "pm.Model":
        """Up to a constant, y and the potential add up to minus the KL, over `precision`."""
        import pymc as pm

        from uqzoo.contract.ops import Fused, observe
        from uqzoo.models.bnn import network

        architecture = Architecture.read(data.state)
        sizes = architecture.sizes
        generated = OutOfDistribution.read(data.state).rows
        form = [
            network.shared_integers(sizes),
            network.shared_integers([ACTIVATIONS.index(self.activation)]),
        ]

        def dist(weights: Any, z: Any, *form: Any) -> Any:
            alpha = concentrations(network.network(weights, z, sizes, self.activation))
            return pm.Categorical.dist(alpha / alpha.sum(axis=1, keepdims=True))

        def logp(y: Any, weights: Any, *rest: Any) -> Any:
            return Fused(log_likelihood, 1).logp(weights, y, *rest)

        away = _WEIGHT * max(len(data), _LEAST_ROWS) / len(generated)
        flatness = np.repeat([1 / (self.precision or len(data)), away], [len(data), len(generated)])
        priors = self._priors(data, len(architecture.hidden))
        intercept = priors.pop("intercept")
        with pm.Model(coords=network.coords(data)) as program:
            p = variables(priors, {"lengthscale": "input", "gain": "layer"})
            weights = network.scaled(data, self._standard_weights(data), p, intercept).value()
            z = by_row("inputs", data, lambda rows: rows.z)
            if is_plain():
                textbook().observe(dist(weights, z))
            else:
                observe(data.y, weights, z, *form, dist=dist, logp=logp)
            rows = constant("all_inputs", np.vstack([data.z, generated]))
            given = constant("labels", data.y), constant("flatness", flatness), rows
            pm.Potential("reverse_kl", Fused(remainder, 1).logp(weights, *given, *form))
        return program

    def plan(self, data: Data) -> Plan:
        return replace(super().plan(data), tune=64, warm_up=WarmUp())

    def components(self, data: Data, draws: Draws, rows: Rows) -> Dirichlet:
        return Dirichlet.from_concentrations(concentrations(self._outputs(data, draws, rows)))

    def joint_parts(
        self, data: Data, draws: Draws, rows: Rows, size: int, rng: np.random.Generator
    ) -> tuple[Components, Draws]:
        chosen = resample(draws, size, rng)
        return self.components(data, chosen, rows).drawn(rng), chosen


def _away_from(z: Array) -> Array:
    """Training rows moved by noise of many sizes, that end far from every training row.

    Far means twice the distance within which 95% of the distinct training rows have a neighbour.
    """
    from sklearn.neighbors import NearestNeighbors

    rng = np.random.default_rng(0)
    distinct = np.unique(z, axis=0)
    search = NearestNeighbors(n_neighbors=1).fit(distinct)
    probes = distinct[some_rows(len(distinct), 2000)]
    distances = search.kneighbors(probes, min(len(distinct), 2))[0][:, -1]
    reach = max(2 * np.quantile(distances, 0.95), 0.1)
    shape = (8 * _GENERATED, z.shape[1])
    least = reach / np.sqrt(z.shape[1])
    sizes = least * max(_FURTHEST / least, 4) ** (rng.random((shape[0], 1)) ** 2)
    # Each input moves or stays by chance, so that some rows are unusual in only a few inputs.
    moves = rng.random(shape) < rng.uniform(0.1, 1.5, sizes.shape)
    moved = rng.choice(distinct, shape[0]) + sizes * moves * rng.standard_normal(shape)
    return np.asarray(moved[search.kneighbors(moved)[0][:, 0] > reach][:_GENERATED])
