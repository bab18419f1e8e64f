"""`uqzoo.from_pymc` against ArviZ, PyMC's own predictions and quadrature, on thirteen models.

    python benchmarks/from_pymc.py --out FOLDER [--rows 150] [--draws 500] [NAME ...]

The folder gets each model's trace, which a later run uses again, and its report. The columns are:

    loo        the difference from az.loo, in nats
    predicted  the largest difference from the draws of pm.sample_posterior_predictive, in the mean
               and in the probability below three of their quantiles, in Monte Carlo errors
    split      the largest difference of the aleatoric and epistemic variance from brute force,
               which is 100 values of y at each of 20 draws, in Monte Carlo errors
    evidence   the difference from quadrature, for at most four parameters, in standard errors
    failed     the plots of the report that failed
    sampling, adopting, report   CPU seconds
"""

import argparse
import time
import warnings
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc_models import MODELS
from scipy.special import logsumexp

import uqzoo
from uqzoo.foreign.joint import Joint

INTERPRETED = {"mode": "FAST_COMPILE"}


def trace_of(model, path, draws):
    if not path.exists():
        started = time.process_time()
        options = {"draws": draws, "chains": 4, "cores": 1, "random_seed": 0, "progressbar": False}
        with warnings.catch_warnings(action="ignore"):
            is_pymc = isinstance(model, pm.Model)
            trace = pm.sample(model=model, **options) if is_pymc else model.fit(**options)
        trace.attrs["cpu"] = time.process_time() - started
        trace.to_netcdf(path, engine="h5netcdf")
    return xr.open_datatree(path, engine="h5netcdf").load()


def reference_loo(model, trace, name):
    if name == "eight_schools":  # each school's own effect, integrated out in closed form
        posterior = trace["posterior"].to_dataset()
        variance = posterior["tau"] ** 2 + trace["constant_data"]["se"] ** 2
        square = (trace["observed_data"]["effect"] - posterior["mu"]) ** 2
        trace["log_likelihood"] = xr.Dataset(
            {"effect": -(np.log(2 * np.pi * variance) + square / variance) / 2}
        )
    elif isinstance(model, pm.Model):
        for rv in model.free_RVs:  # PyMC cannot score a model that has an initval
            model.set_initval(rv, None)
        pm.compute_log_likelihood(trace, model=model, progressbar=False, compile_kwargs=INTERPRETED)
    else:
        model.compute_log_likelihood(trace)
    return az.loo(trace, reff=1.0).elpd


def simulated(model, trace, new, fit, repeats=1):
    """Draws x repeats x rows of y, from PyMC or Bambi."""
    posterior = trace["posterior"].to_dataset()
    size = posterior.sizes["draw"]
    posterior = posterior.isel(draw=np.repeat(np.arange(size), repeats))
    trace = xr.DataTree.from_dict(
        {"posterior": posterior.assign_coords(draw=range(size * repeats))}
    )
    name = fit.model.observed
    if isinstance(model, pm.Model):
        rows = len(next(iter(new.values()), [0]))
        pm.set_data(
            new, model=model, coords={"row": range(rows)} if "row" in model.coords else None
        )
        fresh = [latent.rv.name for latent in fit.model.reading.latents]
        found = pm.sample_posterior_predictive(
            trace,
            model,
            sample_vars=[*fresh, name],
            var_names=[name],
            random_seed=1,
            progressbar=False,
            compile_kwargs=INTERPRETED,
        )
        values = found["posterior_predictive"][name].values[..., :rows]
    else:
        found = model.predict(trace, kind="response", data=new, inplace=False, random_seed=1)
        values = found["posterior_predictive"][name].values
    return values.reshape(-1, repeats, values.shape[-1]).astype(float)


def prediction_error(predicted, values):
    if predicted.classes:
        hits = values[..., None] == np.arange(len(predicted.classes))
        pairs = [(hits.mean(axis=0), predicted.proba())]
        errors = []
    else:
        marks = np.quantile(values, [0.1, 0.5, 0.9], axis=0, method="lower")
        pairs = [((values <= mark).mean(axis=0), predicted.cdf(mark)) for mark in marks]
        errors = [(values.mean(axis=0) - predicted.mean()) / predicted.std()]
    errors += [(seen - p) / np.sqrt(p * (1 - p) + 1 / len(values)) for seen, p in pairs]
    return max(np.abs(each).max() for each in errors) * np.sqrt(len(values))


def split_error(model, trace, new, X, fit):
    """Both sides use the same few draws, so the only error is that of the values of y."""
    if fit.model.reading.latents:  # a new school's effect is Gaussian, given the draws
        posterior = trace["posterior"]
        exact = new["se"] ** 2, float(posterior["mu"].var() + (posterior["tau"] ** 2).mean())
        error = float((posterior["tau"] ** 2).std()) * np.sqrt(3 / 1000)
        parts = fit.decompose(X)
        assert np.allclose(parts["aleatoric"], exact[0])
        return float(np.abs(parts["epistemic"] - exact[1]).max() / error)
    few = trace.isel(chain=[0], draw=slice(0, 200, 10), missing_dims="ignore")
    with warnings.catch_warnings(action="ignore"):
        parts = uqzoo.from_pymc(fit.model, few, seed=0).decompose(X, measure="variance")
    values = simulated(model, few, new, fit, 100)
    values = values[..., None] == np.arange(len(fit.classes)) if fit.classes else values[..., None]
    worst = 0.0
    batches = np.array(np.split(values.astype(float), 20, axis=1))
    whole = values.astype(float)
    for name, of in (("aleatoric", _within), ("epistemic", _between)):
        each = np.array([of(batch) for batch in batches])
        # Leaving out one batch at a time gives the error of the whole.
        rest = np.array([of(np.concatenate(np.delete(batches, k, 0), 1)) for k in range(len(each))])
        error = np.sqrt((len(each) - 1) * rest.var(axis=0))
        worst = max(worst, np.abs((parts[name].values - of(whole)) / error).max())
    return worst


def _within(values):
    return values.var(axis=1, ddof=1).mean(axis=0).sum(axis=-1)


def _between(values):
    size, repeats = values.shape[:2]
    return values.mean(axis=1).var(axis=0).sum(axis=-1) - _within(values) / repeats * (1 - 1 / size)


def evidence_error(fit):
    """Against Gauss-Hermite quadrature of PyMC's own log density."""
    model = fit.model.joint.model
    joint = Joint(model)
    points = joint.points(fit.posterior.draws)
    size = points.shape[1]
    if size > 4:
        return np.nan
    logp = model.compile_logp(mode="FAST_COMPILE")
    root = np.linalg.cholesky(np.cov(points.T))
    nodes, weights = np.polynomial.hermite_e.hermegauss(7 if size < 4 else 5)
    terms = []
    for place in np.ndindex((len(nodes),) * size):
        z = nodes[list(place)]
        point = points.mean(axis=0) + root @ z
        values = {
            value.name: point[at].reshape(joint.values[symbol].shape)
            for value, at, symbol in zip(
                model.value_vars, joint.where.values(), joint.symbols.values(), strict=True
            )
        }
        terms.append(logp(values) + z @ z / 2 + np.log(weights[list(place)]).sum())
    exact = logsumexp(terms) + np.linalg.slogdet(root)[1]
    return (fit.evidence().log_evidence - exact) / fit.evidence().se


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(MODELS))
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=150)
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--only", choices=["checks", "reports"])
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    table = {}
    for name in arguments.names:
        model, new = MODELS[name](np.random.default_rng(0), arguments.rows)
        stem = arguments.out / f"{name}-{arguments.rows}"
        trace = trace_of(model, stem.with_suffix(".nc"), arguments.draws)
        started = time.process_time()
        fit = uqzoo.from_pymc(model, trace, seed=0)
        row = table[name] = {
            "sampling": trace.attrs["cpu"],
            "adopting": time.process_time() - started,
        }
        if arguments.only != "checks":
            started = time.process_time()
            page = uqzoo.report(fit, stem.with_suffix(".html"), progress=False).read_text()
            row |= {
                "report": time.process_time() - started,
                "failed": page.count("could not be made"),
            }
        if arguments.only != "reports":
            X = new if len(new) else pd.DataFrame(index=[0])
            row["loo"] = fit.loo().elpd - reference_loo(model, trace.copy(), name)
            row["evidence"] = evidence_error(fit)
            row["predicted"] = prediction_error(
                fit.predict(X), simulated(model, trace, new, fit)[:, 0]
            )
            row["split"] = split_error(model, trace, new, X, fit)
        print(name, {key: round(float(value), 3) for key, value in row.items()}, flush=True)
    print(pd.DataFrame(table).T.round(2).to_string())


if __name__ == "__main__":
    main()
