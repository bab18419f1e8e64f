"""A fit of a model that was written in PyMC or Bambi."""

from typing import Any

from uqzoo.api.fit import Fit
from uqzoo.base.errors import InputError, listed
from uqzoo.findings import warn
from uqzoo.inference.settings import Settings


def from_pymc(
    model: Any,
    idata: Any = None,
    *,
    observed: str | None = None,
    seed: int | None = None,
    **sampling: Any,
) -> Fit:
    """Make a `Fit` of a PyMC or Bambi model, with all that the zoo's own fits have.

    The columns of X are the model's `pm.Data` that have a value for each row, or those that a
    Bambi formula names. Whatever else the graph computes from the data, such as a mean, stays as it
    was in training. Neither the model nor the trace is changed, then or by a later refit.

    A program that is as a zoo model's `build` returned it gives that model's own kind of fit.

    Parameters
    ----------
    model
        A `pm.Model` that holds the data it was sampled with, or a `bambi.Model`.
    idata
        Its trace, from any sampler. If there is none, `pm.sample` makes one.
    observed
        The variable to predict, if the model observes several.
    seed
        For the evidence, refits and any sampling. If None, one is chosen, and recorded in
        `fit.settings`.
    **sampling
        Without `idata`, arguments of `pm.sample`, such as `draws` or `target_accept`.

    Returns
    -------
    Fit

    Raises
    ------
    InputError
        If the trace is not that of this model, with these data and priors, or the model has no rows
        that can be scored one by one.

    Warns
    -----
    TrustWarning
        If the chains have not converged.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     mean = pm.Normal("a", 0, 5) * pm.Data("x", X["x"]) ** 2
    ...     _ = pm.Normal("y", mean, pm.HalfNormal("noise"), observed=y)
    >>> own = uqzoo.from_pymc(model, seed=0, quiet=True)
    >>> own.predict(X_new).mean().round()
    array([1., 9.])
    """
    from uqzoo.foreign import adoption

    if idata is not None and sampling:
        raise InputError(f"{listed(sampling)} would go to pm.sample. Leave that out, or the trace.")
    settings = Settings.chosen("nuts", seed, None, None, None, sampling.get("cores"))
    if idata is None:
        posterior = adoption.sampled(model, observed, settings, sampling)
    else:
        posterior = adoption.adopted(model, idata, observed, settings)
    warn(*posterior.sampling_findings, about=repr(posterior.model), stacklevel=2)
    return Fit(posterior)
