"""A deep ensemble (Lakshminarayanan, Pritzel and Blundell, 2017)."""

from dataclasses import dataclass, replace

from uqzoo.contract.plan import Plan
from uqzoo.data.rows import Data
from uqzoo.models.deep.optimised import Optimised, check_count


@dataclass(frozen=True, kw_only=True, repr=False)
class DeepEnsemble(Optimised):
    """An equal mixture of networks, each optimised on all the rows from a random start of its own.

    Each member is a plain perceptron, with an output for the mean and one for the noise, and
    maximises its log density. The members' disagreement is the epistemic uncertainty. It comes
    from their starts alone, so it can be far below the true error: they all saw the same noise.

    The paper's optional adversarial rows are left out, and the mixture is kept whole where the
    paper matches a Gaussian to it. It is no posterior: it has no evidence, and is scored by K-fold.

    Parameters
    ----------
    n_members
        The number of networks. `chains`, if given to `fit`, takes its place.
    hidden, activation, varying_noise, lumps, priors
        As for `BNN`, but by default with two layers of 32 and one mixture component.
    noise, exposure_column, censored_column, censoring, bounds, resolution
        For outliers, counts, detection limits, zeros and rounding. See `Observed`.

    References
    ----------
    Lakshminarayanan, Pritzel and Blundell (2017). Simple and scalable predictive uncertainty
    estimation using deep ensembles.

    Examples
    --------
    >>> from uqzoo.models import DeepEnsemble
    >>> fitted = DeepEnsemble(hidden=8, n_members=3).fit(X, y, seed=0, tune=32)  # a short run
    >>> fitted.predict(X_new).mean().round()
    array([1., 9.])
    """

    n_members: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("n_members", self.n_members, 2, 64)

    def plan(self, data: Data) -> Plan:
        return replace(super().plan(data), chains=self.n_members)
