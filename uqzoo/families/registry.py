"""The table of families, which models' options, their checks and saved fits all read."""

from uqzoo.base.audience import for_audience, option
from uqzoo.base.errors import InputError, did_you_mean
from uqzoo.data.rows import Data
from uqzoo.data.support import COUNTS, Support
from uqzoo.families import (
    beta,
    binomial,
    categorical,
    counts,
    gamma,
    gaussian,
    ordinal,
    student,
    zero_inflated,
)
from uqzoo.families.censoring import as_observed
from uqzoo.families.shared.base import Likelihood

_BUILT_IN = (
    gaussian.Gaussian(),
    student.Student(),
    counts.Poisson(),
    counts.NegativeBinomial(),
    binomial.Binomial(),
    binomial.PureBinomial(),
    ordinal.Ordinal(),
    gamma.Gamma(),
    beta.Beta(),
    zero_inflated.ZeroInflated(),
    zero_inflated.ZeroInflatedPoisson(),
)
#: By the value of a model's `noise`. Add to it with `register`.
FAMILIES: dict[str, Likelihood] = {family.name: family for family in _BUILT_IN}


def register(family: Likelihood) -> None:
    """Add a family of your own, which models then take as `noise=family.name`.

    It replaces an earlier one of your own that has the same name.

    Parameters
    ----------
    family
        A `LocationScale`, or any other `Likelihood`, of `uqzoo.families`.

    Raises
    ------
    InputError
        If it has a built-in family's name, or declares what only a compiled score can do.

    Examples
    --------
    >>> import pymc as pm
    >>> from scipy import stats
    >>> from uqzoo.families import LocationScale, register
    >>> class Logistic(LocationScale):
    ...     name = "logistic"
    ...     standard = stats.logistic()
    ...     def pymc_distribution(self, loc, scale):
    ...         return pm.Logistic.dist(loc, scale)
    >>> register(Logistic())
    >>> Linear(noise="logistic").noise
    'logistic'
    """
    if not isinstance(family, Likelihood):
        raise InputError(f"Register an instance of a Likelihood, such as Mine(), not {family!r}.")
    own = type(family).__name__
    name = getattr(family, "name", None)
    if not (isinstance(name, str) and name):
        raise InputError(f"{own} has no name. Give the class one, such as name = 'laplace'.")
    if is_built_in(name):
        raise InputError(f"{name!r} is a built-in family. Give {own} another name.")
    if family.compiled_score(False) is not None or family.conjugate:
        raise InputError(
            f"{own} would be computed as a built-in family, whose score or closed form it claims. "
            "Subclass LocationScale or Likelihood, and leave out compiled_score and conjugate."
        )
    if family.support not in (Support(), COUNTS):
        raise InputError(f"The support of {own} must be the real line, or COUNTS.")
    possible = {"exposure_column"} if family.support.counted else {"log"}
    impossible = sorted({*family.options, *family.transforms} - possible)
    if impossible:
        raise InputError(f"{own} cannot take {', '.join(impossible)}. Leave that out of the class.")
    FAMILIES[name] = family


def is_built_in(name: str) -> bool:
    """Whether uqzoo itself has a family of this name."""
    return any(family.name == name for family in _BUILT_IN)


def family_named(noise: str) -> Likelihood:
    """The family that a model's `noise` selects."""
    if not isinstance(noise, str) or noise not in FAMILIES:
        remedy = for_audience(
            library="A family of your own must first be added, in each process, with "
            "uqzoo.families.register.",
            shell="",
        )
        if noise in ("bernoulli", "categorical", "multinomial"):
            remedy = (
                "For outcomes that are classes, such as yes and no, leave it out and pass "
                f"{option('task', 'classification')}."
            )
        unknown = f"{option('noise', noise)} is not known. {did_you_mean(noise, FAMILIES)}"
        raise InputError(f"{unknown} {remedy}".strip())
    return FAMILIES[noise]


def likelihood_of(
    data: Data, noise: str = "gaussian", *, symmetric: bool = False, nonlinear: bool = False
) -> Likelihood:
    """The likelihood for these rows, in a model whose f may be `nonlinear`.

    If `symmetric`, every class has a logit of its own.
    """
    if data.n_logits:
        if noise != gaussian.Gaussian.name:
            raise InputError("Classes have no noise. Leave noise out.")
        return categorical.Classes(against_first=not symmetric)
    family = family_named(noise).for_rows(data)
    return as_observed(family.for_nonlinear() if nonlinear else family, data)


def is_gaussian(data: Data, noise: str) -> bool:
    """Whether every row is f plus Gaussian noise, so that a Gaussian f can be integrated out."""
    return likelihood_of(data, noise).conjugate
