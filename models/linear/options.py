"""The options of a `Linear` model, and their checks."""

from dataclasses import dataclass
from typing import Any, Literal

from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.contract.priors import Prior, for_the_rest, frozen
from uqzoo.models.linear import bases
from uqzoo.models.target_options import Observed


@dataclass(frozen=True, kw_only=True, repr=False)
class Options(Observed):
    """See `Linear`."""

    basis: Literal["identity", "polynomial", "radial"] = "identity"
    degree: int | None = None
    n_centres: int | None = None
    width: float | None = None
    prior_mean: Any = None
    prior_cov: Any = None
    prior_cov_scale: Any = None
    shrink: bool = False
    noise_sd: float | None = None
    noise_column: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        bases.check_basis(self.basis, self.degree, self.n_centres, self.width)
        for name in ("prior_mean", "prior_cov", "prior_cov_scale", "noise_sd"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, frozen(getattr(self, name), name))
        _check_options(self)


def _check_options(model: Options) -> None:
    """Refuse options that contradict each other."""
    given = {
        name
        for name in ("prior_mean", "prior_cov", "prior_cov_scale")
        if getattr(model, name) is not None
    }
    noises = [name for name in ("noise_sd", "noise_variance") if name in model.priors]
    if model.noise_sd is not None:
        noises.append("noise_sd")
    weights = model.priors.get("w")
    if {"prior_cov", "prior_cov_scale"} <= given or (given and weights is not None):
        raise InputError("Give the weights' prior once: prior_cov, prior_cov_scale or priors['w'].")
    if "w_scale" in model.priors:
        raise InputError(
            "w_scale takes no prior: it belongs to the weights' default prior, and is tied to the "
            "noise's. Give priors['w'] in its place, or a prior for one weight, such as 'w[age]'."
        )
    weights = for_the_rest(weights)
    if weights is not None and not (isinstance(weights, Prior) and weights.family == "Normal"):
        raise InputError(
            "The weights' prior is Gaussian. Use Prior('Normal', mu=..., sigma=...), or name each "
            "weight that is to have another family, such as 'w[age]'."
        )
    if len(noises) > 1:
        raise InputError("Give the noise once: noise_sd, or a prior for it or for noise_variance.")
    known = known_sd(model)
    if known is not None and (
        not isinstance(known, float) or known < 0 or (known == 0 and not model.noise_column)
    ):
        raise InputError(f"A known noise must be one positive number, not {known!r}.")
    if not model.family.conjugate and (noises or "prior_cov_scale" in given):
        raise InputError(
            f"{option('noise', model.noise)} takes no noise_sd or prior_cov_scale. Give priors for "
            "its own parameters, and prior_cov for the weights."
        )
    if model.noise_column and "prior_cov_scale" in given:
        raise InputError(
            f"With a {option('noise_column')} there is no single σ² to scale by. Use prior_cov."
        )


def known_sd(model: Options) -> Any:
    """The noise's sd, if the user has fixed it."""
    variance = model.priors.get("noise_variance")
    if isinstance(variance, float):
        return variance**0.5 if variance >= 0 else variance
    sd = model.priors.get("noise_sd", model.noise_sd)
    return None if isinstance(sd, Prior) else sd
