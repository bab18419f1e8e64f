"""Maximum likelihood, for regression and classes that are linear in their weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal
from weakref import WeakKeyDictionary

import numpy as np

from uqzoo.api.model import Model
from uqzoo.base.arrays import Array, Draws
from uqzoo.base.errors import InputError
from uqzoo.contract.likelihoods import likelihood_of
from uqzoo.contract.spec import Method, Plan, Task
from uqzoo.data.rows import Data, Rows
from uqzoo.models.linear import bases
from uqzoo.models.mle.peaks import LeastSquares, Softmax, least_squares, softmax
from uqzoo.predictive.families import Components

if TYPE_CHECKING:
    import pymc as pm

#: Each chunk of a prediction asks for the peak again.
_peaks: WeakKeyDictionary[Data, LeastSquares | Softmax] = WeakKeyDictionary()


@dataclass(frozen=True, kw_only=True, repr=False)
class MLE(Model):
    """y = wᵀφ(x) + noise, or softmax(Wᵀφ(x)) for classes, at the w that makes y most likely.

    The curvature at the peak, the Fisher information I, says how far the estimate would move with
    new data: Cov(ŵ) = I⁻¹. `fit.estimate` has both, with standard errors, regions and AIC.

    - In regression I = ΦᵀΦ/s², with s² = RSS/(n - p). Intervals and regions are the exact t and F
      ones, and the predictive is the classical t prediction interval's.
    - For classes I = Σ φφᵀ ⊗ (diag p - ppᵀ), and ŵ is Gaussian only as the rows grow many.

    The fit's draws come from that sampling distribution. There is no prior, and so no evidence.
    Nor is there anything to settle what the data leave open: collinear terms, too few rows, a
    perfect fit and separable classes are refused, and `Linear` takes them all.

    Parameters
    ----------
    basis, degree, n_centres, width
        As for `Linear`.
    """

    basis: Literal["identity", "polynomial", "radial"] = "identity"
    degree: int | None = None
    n_centres: int | None = None
    width: float | None = None

    tasks: ClassVar[tuple[Task, ...]] = ("regression", "classification")
    methods: ClassVar[tuple[Method, ...]] = ("exact",)
    counts_copies: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        bases.check_basis(self.basis, self.degree, self.n_centres, self.width)
        if self.priors:
            raise InputError("Maximum likelihood takes no priors. Leave them out, or use Linear.")

    def prepare(self, data: Data) -> Mapping[str, Array]:
        return bases.learn_basis(data, self.basis, self.degree, self.n_centres, self.width)

    def program(self, data: Data) -> "pm.Model":
        """Its priors are flat, so its density is the likelihood."""
        import pymc as pm
        import pytensor.tensor as pt

        coords, dims = bases.coords(data)
        with pm.Model(coords=coords) as program:
            design = pm.Data("design", bases.design(data.state, data))
            weights = pm.Flat("w_basis", dims=dims)
            to_user = pm.Data("to_user", data.state["to_user"])
            pm.Deterministic("w", pt.dot(to_user, weights), dims=dims)
            p = {}
            if not data.n_classes:
                p["noise_sd"] = pm.Deterministic("noise_sd", pt.exp(pm.Flat("log_noise_sd")))
            likelihood_of(data).observe_linear(data, design, weights, p)
        return program

    def plan(self, data: Data) -> Plan:
        notes = []
        if data.n_classes:
            rarest, terms = np.bincount(data.y).min(), len(data.state["to_user"])
            if rarest < 10 * (terms - 1):
                notes.append(
                    f"The rarest class has {rarest} rows for {terms} terms. Below 10 rows for each "
                    "input term, the estimate is biased and its standard errors, predictions and "
                    "LOO are rough. Linear needs no such approximation."
                )
        return Plan(nuisance=("w_basis", "log_noise_sd"), notes=notes)

    def components(self, data: Data, draws: Draws, rows: Rows) -> Components:
        mean = np.tensordot(bases.design(data.state, rows), draws["w_basis"], (1, 1))
        return likelihood_of(data).components(mean, draws, rows)

    def closed_form(self, data: Data) -> LeastSquares | Softmax:
        if data not in _peaks:
            _peaks[data] = softmax(data) if data.n_classes else least_squares(data)
        return _peaks[data]

    def jackknife(self, data: Data, draws: Draws, rows: Rows) -> tuple[Array, Array] | None:
        peak = self.closed_form(data)
        return peak.jackknife(data, rows) if isinstance(peak, LeastSquares) else None
