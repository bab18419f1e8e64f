"""Maximum likelihood, for regression and classes that are linear in their weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Literal
from weakref import WeakKeyDictionary

import numpy as np

from uqzoo.base.arrays import Array, Draws
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.contract.effects_and_imputation import has_missing
from uqzoo.contract.form import by_row
from uqzoo.contract.plan import Plan
from uqzoo.contract.priors import Indexed
from uqzoo.contract.spec import Method, Task
from uqzoo.data.rows import Data, Rows
from uqzoo.families import is_gaussian, likelihood_of
from uqzoo.models.linear import bases
from uqzoo.models.linear.state import basis_of
from uqzoo.models.mle.optimum import LeastSquares, Softmax, least_squares, softmax
from uqzoo.models.mle.wald import Wald, wald
from uqzoo.models.target_options import Observed
from uqzoo.predictive.families import Components

if TYPE_CHECKING:
    import pymc as pm

#: Each chunk of a prediction asks for the peak again.
_peaks: WeakKeyDictionary[Data, LeastSquares | Softmax | Wald] = WeakKeyDictionary()


@dataclass(frozen=True, kw_only=True, repr=False)
class MLE(Observed):
    """y = wᵀφ(x) + noise, or softmax(Wᵀφ(x)) for classes, at the w that makes y most likely.

    The curvature at the peak, the Fisher information I, says how far the estimate would move with
    new data: Cov(ŵ) = I⁻¹. `fit.estimate` has both, with standard errors, regions and AIC.

    - In regression I = ΦᵀΦ/s², with s² = RSS/(n - p). Intervals and regions are the exact t and F
      ones, and the predictive is the classical t prediction interval's.
    - For classes I = Σ φφᵀ ⊗ (diag p - ppᵀ), and ŵ is Gaussian only as the rows grow many.
    - So it is for every other family and for censored rows, where I is the observed curvature.

    The fit's draws come from that sampling distribution. There is no prior, and so no evidence.
    Nor is there anything to settle what the data leave open: collinear terms, too few rows, a
    perfect fit and separable classes are refused, and `Linear` takes them all.

    Parameters
    ----------
    basis, degree, n_centres, width
        As for `Linear`.
    noise, exposure_column, censored_column, censoring, bounds, resolution
        For outliers, counts, detection limits, zeros and rounding. See `Observed`.

    Examples
    --------
    >>> from uqzoo.models import MLE
    >>> estimate = MLE(basis="polynomial", degree=2).fit(X[["x"]], y, seed=0).estimate
    >>> estimate.interval(0.9).loc["x^2"].round(1).to_dict()
    {'lower': 0.9, 'upper': 1.1}
    """

    basis: Literal["identity", "polynomial", "radial"] = "identity"
    degree: int | None = None
    n_centres: int | None = None
    width: float | None = None

    tasks: ClassVar[tuple[Task, ...]] = ("regression", "classification")
    interpolates: ClassVar[bool] = False
    methods: ClassVar[tuple[Method, ...]] = ("exact",)
    counts_duplicates: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        bases.check_basis(self.basis, self.degree, self.n_centres, self.width)
        if self.priors:
            raise InputError("Maximum likelihood takes no priors. Leave them out, or use Linear.")
        if self.effects:
            raise InputError("Pooled effects have a prior, which MLE lacks. Use Linear.")
        if not self.family.smooth:
            raise InputError(
                f"MLE takes no {option('noise', self.noise)}: its standard errors need a family "
                "that is declared smooth. Use Linear."
            )

    def prepare(self, data: Data) -> Mapping[str, Array]:
        return bases.learn_basis(
            data, self.basis, self.degree, self.n_centres, self.width
        ).as_state()

    def program(self, data: Data) -> "pm.Model":
        """Its priors are flat, so its density is the likelihood."""
        import pymc as pm

        coords, dims = bases.coords(data)
        with pm.Model(coords=coords) as program:
            weights = bases.through_user_weights(data, pm.Flat("w_basis", dims=dims), dims)
            design = by_row("design", data, basis_of(data).design)
            likelihood = likelihood_of(data, self.noise)
            priors = likelihood.priors(data)
            p = {}
            for name, free in likelihood.free(data).items():
                dim = None
                if isinstance(vector := priors[name], Indexed):
                    program.add_coord(dim := vector.dim, vector.labels)
                p[name] = pm.Deterministic(name, free.value(pm.Flat(free.name, dims=dim)), dims=dim)
            likelihood.observe_linear(data, design, weights, p)
        return program

    def plan(self, data: Data) -> Plan:
        notes = []
        if has_missing(data):
            notes.append(
                "Maximum likelihood has one noise for all rows, so filled cells widen the complete "
                "rows' intervals too. Linear keeps those sharp."
            )
        if data.n_logits:
            rarest = np.bincount(data.y, data.weight).min()
            terms = len(basis_of(data).to_user)
            if rarest < 10 * (terms - 1):
                notes.append(
                    f"The rarest class has {rarest:g} rows for {terms} terms. Below 10 rows for "
                    "each input term, the estimate is biased and its standard errors, predictions "
                    "and LOO are rough. Linear needs no such approximation."
                )
        numbers = [free.name for free in likelihood_of(data, self.noise).free(data).values()]
        return Plan(nuisance=("w_basis", *numbers), notes=notes)

    def components(self, data: Data, draws: Draws, rows: Rows) -> Components:
        mean = np.tensordot(basis_of(data).design(rows), draws["w_basis"], (1, 1))
        return likelihood_of(data, self.noise).components(mean, draws, rows)

    def closed_form(self, data: Data) -> LeastSquares | Softmax | Wald:
        if data not in _peaks:
            if is_gaussian(data, self.noise):
                _peaks[data] = least_squares(data)
            elif data.n_logits:
                _peaks[data] = softmax(data)
            else:  # a peak that held `data` itself would keep its own key alive
                rows = replace(data)
                _peaks[data] = wald(rows, likelihood_of(rows, self.noise))
        return _peaks[data]

    def jackknife(self, data: Data, draws: Draws, rows: Rows) -> tuple[Array, Array] | None:
        peak = self.closed_form(data)
        return peak.jackknife(data, rows) if isinstance(peak, LeastSquares) else None
