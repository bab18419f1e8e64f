"""How y arises from a model's function. Each likelihood is one file, and every model shares it."""

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.base.native import kernel
from uqzoo.contract.likelihoods import categorical, gaussian, student
from uqzoo.contract.likelihoods.base import Likelihood
from uqzoo.data.rows import Data

#: By the value of a model's `noise`.
NOISES: dict[str, Likelihood] = {"gaussian": gaussian.Gaussian(), "student": student.Student()}


def likelihood_of(data: Data, noise: str = "gaussian", *, symmetric: bool = False) -> Likelihood:
    """The likelihood for these rows. If `symmetric`, every class has a logit of its own."""
    if not data.n_classes:
        return NOISES[noise]
    if noise != "gaussian":
        raise InputError("Classes have no noise. Leave noise out.")
    return categorical.Classes(against_first=not symmetric)


@kernel
def score(code: int, f: Array, y: Array, values: Array, by_f: Array, by_values: Array) -> float:
    """The compiled log density of some rows, less `Likelihood.log_constant` for each.

    `f` is outputs x rows, and `values` are the likelihood's own. The gradient is written to `by_f`,
    and added to `by_values`.
    """
    if code == categorical.CODE:
        return categorical.score(f, y, by_f)
    if code == student.CODE:
        return student.score(f, y, values, by_f, by_values)
    return gaussian.score(f, y, values, by_f, by_values)
