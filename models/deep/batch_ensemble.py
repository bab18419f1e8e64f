"""BatchEnsemble (Wen, Tran and Ba, 2020)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from uqzoo.contract.form import constant
from uqzoo.contract.plan import Plan, Redrawing
from uqzoo.data.rows import Data
from uqzoo.models.bnn.state import Architecture
from uqzoo.models.deep.optimised import Optimised, check_count


@dataclass(frozen=True, kw_only=True, repr=False)
class BatchEnsemble(Optimised):
    """An ensemble whose members share their matrices, each but for a factor of rank one.

        Wₘ = W ∘ sₘ rₘᵀ       for each layer, and for member m, which has its own biases
        m  ~ uniform

    and the rest is the `BNN`. The entries of r and s start as random signs, and their prior stays
    centred there. Every step raises the log density's mean over the members. Each draw is one
    member, and their disagreement is the epistemic uncertainty.

    It has far fewer parameters than a `DeepEnsemble`, but here it is no quicker: the paper's gain
    in speed is a GPU's. It is no posterior: it has no evidence, and is scored by K-fold.

    Parameters
    ----------
    n_members
        The number of members.
    hidden, activation, varying_noise, lumps, priors
        As for `BNN`, but by default with two layers of 32 and one mixture component.
    noise, exposure_column, censored_column, censoring, bounds, resolution
        For outliers, counts, detection limits, zeros and rounding. See `Observed`.

    References
    ----------
    Wen, Tran and Ba (2020). BatchEnsemble: an alternative approach to efficient ensemble and
    lifelong learning.

    Examples
    --------
    >>> from uqzoo.models import BatchEnsemble
    >>> fitted = BatchEnsemble(hidden=8, n_members=3).fit(X, y, seed=0, tune=32)  # a short run
    >>> fitted.predict(X_new).mean().round()
    array([1., 9.])
    """

    n_members: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("n_members", self.n_members, 2, 64)

    def _standard_weights(self, data: Data) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        architecture = Architecture.read(data.state)
        reads, feeds = architecture.connections()
        bias = reads < 0
        below = sum(architecture.sizes[:-1])  # the units that are read, each with an entry of r
        above = sum(architecture.sizes[1:])  # the units that are fed, each with an entry of s
        lengths = {
            "member": self.n_members,
            "factor": below + above,
            "own_bias": above,
            "shared": int(np.count_nonzero(~bias)),
        }
        pm.modelcontext(None).add_coords({dim: range(size) for dim, size in lengths.items()})
        signs = np.random.RandomState(0).choice([-1.0, 1.0], (self.n_members, below + above))
        # A member has only its share of the likelihood, so its own priors are that much weaker.
        wide = constant("wide", float(self.n_members**0.5))
        shared = pm.Normal("shared_raw", dims="shared")
        factors = (
            constant("signs", signs)
            + pm.Normal("factors_raw", dims=("member", "factor")) * wide / 2
        )
        biases = pm.Normal("biases_raw", dims=("member", "own_bias"))

        # A standard normal picks the member: each owns an equally likely interval of it.
        cuts = constant("cuts", ndtri(np.arange(1, self.n_members) / self.n_members))
        member = (pm.Normal("member_raw") > cuts).sum()
        own = factors[member]
        r = constant("r", reads[~bias])
        s = constant("s", below + feeds[~bias] - architecture.n_inputs)
        # The matrices and the biases are built apart, and put back in the kernels' order.
        order = constant("order", np.argsort(np.argsort(bias, kind="stable")))
        return pt.concatenate([shared * own[r] * own[s], wide * biases[member]])[order]

    def plan(self, data: Data) -> Plan:
        plan = super().plan(data)
        reads, _ = Architecture.read(data.state).connections()
        bias = reads < 0
        raws = np.array([start["weights_raw"] for start in plan.starts])
        starts = [
            {
                **start,
                "shared_raw": raws[number, ~bias],
                "biases_raw": np.roll(raws[:, bias], -number, axis=0)[: self.n_members]
                / self.n_members**0.5,
            }
            for number, start in enumerate(plan.starts)
        ]
        inner = ("shared_raw", "factors_raw", "biases_raw", "member_raw")
        return replace(
            plan,
            draws=self.n_members,
            tune=plan.tune // 2,
            starts=starts,
            redrawing=Redrawing(names=("member_raw",), block=self.n_members, batch=self.n_members),
            unused=inner,
            nuisance=(*plan.nuisance, *inner),
        )
