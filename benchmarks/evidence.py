"""Bridge sampling and SMC against closed forms, quadrature and each other."""

import argparse

import numpy as np
from common import clock, show
from scipy import special, stats

from uqzoo import Prior
from uqzoo.models import BNE, GP, Linear, Polynomial


def sine(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, rows)
    return x, np.sin(x) + rng.normal(0, 0.2, rows)


def against(label, model, x, y, exact, seeds, smc):
    """The errors of bridge sampling over seeds, and of one SMC estimate."""
    with clock() as time:
        fits = [model.fit(x, y, seed=seed) for seed in range(seeds)]
    found = [fit.evidence("bridge") for fit in fits]
    errors = np.array([each.log_evidence for each in found]) - exact
    show(
        label,
        exact=exact,
        worst_error=np.abs(errors).max(),
        rms_error=np.sqrt(np.mean(errors**2)),
        stated_se=np.mean([each.se for each in found]),
        reliable=sum(each.reliable for each in found),
        **time,
    )
    if smc:
        with clock() as time:
            check = fits[0].evidence("smc")
        error = check.log_evidence - exact
        show(f"{label}, SMC", error=error, se=check.se, reliable=check.reliable, **time)


def conjugate(seeds, smc):
    x, y = sine(60)
    for model in (Linear(), Polynomial(7)):
        exact = model.fit(x, y, method="exact").evidence().log_evidence
        against(repr(model), model, x, y, exact, seeds, smc)


def gp(seeds, smc):
    """Three hyperparameters, integrated on a grid of their logs."""
    x, y = sine(30)
    centres = {"amplitude": 0.0, "lengthscale": 0.5, "noise_sd": -1.5}
    priors = {name: Prior("LogNormal", mu=mu, sigma=1) for name, mu in centres.items()}
    offsets, step = np.linspace(-6, 6, 161, retstep=True)
    amplitude, lengthscale, noise = (np.exp(mu + offsets) for mu in centres.values())
    terms = []
    for length in lengthscale:
        values, vectors = np.linalg.eigh(np.exp(-0.5 * ((x[:, None] - x) / length) ** 2))
        variances = amplitude[:, None, None] ** 2 * np.maximum(values, 0) + noise[:, None] ** 2
        terms.append(stats.norm.logpdf(y @ vectors, 0, np.sqrt(variances)).sum(axis=2))
    prior = stats.norm.logpdf(offsets) + np.log(step)
    exact = special.logsumexp(np.array(terms) + prior[:, None, None] + prior[:, None] + prior)
    against("GP", GP("rbf", mean="zero", priors=priors), x, y, exact, seeds, smc)


def bne(seeds, smc):
    """SMC against the nested models' closed forms, and against the full model's bridge sampling."""
    x, y = sine(30)
    X = {"x": x, "a": np.sin(x) + 0.03 * x, "b": 0.8 * np.sin(x + 0.3)}
    fit = BNE(members=["a", "b"]).fit(X, y, seed=0)
    for name, nested in fit.nested.items():
        size = sum(rv.size.eval() for rv in nested.model.program(nested.data).free_RVs)
        for method in (nested.evidence().method, "smc")[: 1 + smc]:
            with clock() as time:
                found = nested.evidence(method)
            figures = {"log_evidence": found.log_evidence, "se": found.se}
            show(f"BNE {name}, {method}", size=size, **figures, reliable=found.reliable, **time)


if __name__ == "__main__":
    cases = {"conjugate": conjugate, "gp": gp, "bne": bne}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=cases, help="by default, all")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--no-smc", action="store_true")
    arguments = parser.parse_args()
    for case in arguments.cases or cases:
        cases[case](arguments.seeds, not arguments.no_smc)
