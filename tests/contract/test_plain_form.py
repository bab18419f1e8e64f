"""The plain program that `build` returns has the fused one's density, also at other rows."""

import re

import numpy as np
import pymc as pm
import pytensor
import pytest
from pytensor.compile.mode import Mode
from pytensor.graph.traversal import ancestors
from test_densities import CASES, FAMILIES, ROWS, TABLES, own_kernel, with_terms

from uqzoo import Prior, models
from uqzoo.contract.ops import Fused
from uqzoo.models import BNE, BNN, GP, MLE, Additive, Linear, Polynomial

X, Y = TABLES["numbers"]
SIDES = np.resize([0, 0, -1, 0, 1, 0, 0], ROWS)
rng = np.random.default_rng(0)
MEMBERS = {name: Y + rng.normal(0, 0.2, ROWS) for name in ("m1", "m2", "m3")}
DAYS = np.repeat(np.arange(10), 5)
WARMTH = DAYS + rng.normal(size=50)
TABLES = TABLES | {
    "limits": (X.assign(side=SIDES), Y.clip(1.25, 3)),
    "steps and limits": (X.assign(side=SIDES), (4 * Y).round().clip(5, 12) / 4),
    "zeros": (X, (Y - 1.2).round().clip(0)),
    "times from zero": (X.assign(running=Y < 1.5), Y.where(Y > 1.3, 0)),
    "weights": (X.assign(n=np.resize([3, 1, 0, 0.5], ROWS)), Y.clip(1.25)),
    "frequencies": (X.assign(n=np.resize([3, 1, 2], ROWS)), Y.round()),
    "times": (X.assign(t=np.arange(ROWS) ** 1.2 // 2), Y),
    "members": (X.assign(**MEMBERS), Y),
    "group means": (X.reindex(range(50))[[]].assign(x=WARMTH, day=DAYS), WARMTH + 3 * DAYS),
}
LIMITS = {"bounds": (1.25, 3), "censored_column": "side", "censoring": "both"}
EFFECTS = {"effects": ["site", "day"]}
SMALL = {"hidden": 3}
#: Every family, every model and each way of recording a row is among these.
USUAL = [
    (Linear(**EFFECTS), "numbers"),
    (Linear(priors={"w[x]": Prior("StudentT", nu=3, mu=0, sigma=1)}), "two classes"),
    (MLE(noise="negative_binomial", exposure_column="days"), "counts"),
    *((Linear(**options), table) for options, table in FAMILIES[:5]),
    (Polynomial(3, transform="sqrt", **LIMITS), "limits"),
    (Linear(noise="student", resolution=0.25, **LIMITS), "steps and limits"),
    (Linear(noise="poisson", weight_column="n"), "frequencies"),
    (GP("rbf+linear", mean="linear", **EFFECTS), "numbers"),
    (BNN(**SMALL, transform="log", weight_column="n"), "weights"),
    (BNN(**SMALL, **LIMITS, **EFFECTS), "limits"),
    (BNE("m*", transform="log"), "members"),
    (models.DeepKernel(**SMALL, n_inducing=5), "two classes"),
    (models.DeepGP(n_inducing=5), "numbers"),
    (Additive("s(x) + (x + u | site) + (u | day)", **EFFECTS), "numbers"),
    (Additive("trend(t) + season(t, 5) + ar(t) + (x | site)", effects="site"), "times"),
    (Additive("s(x) + (u | site)", noise="student", noise_formula="u", effects="site"), "numbers"),
]
OTHERS = [
    *CASES,
    (Linear(effects="day"), "group means"),
    (Linear(basis="radial", noise_column="error"), "known errors"),
    (Linear(**EFFECTS), "three classes"),
    (Linear(transform="log", resolution=1), "zeros"),
    (Linear(transform="log", censored_column="running", censoring="right"), "times from zero"),
    (Linear(bounds=(1.25, None), weight_column="n"), "weights"),
    (models.DeepKernel(**SMALL, n_inducing=5, weight_column="n"), "weights"),
    *((BNN(**SMALL, **options, **EFFECTS), table) for options, table in FAMILIES[:5]),
    *((GP(n_inducing=5, **options), table) for options, table in FAMILIES[:5]),
    *((model, "numbers") for model in (BNE(**EFFECTS), GP(own_kernel, **EFFECTS))),
    (Additive(effects="day"), "group means"),
    (Additive("s(x, u) + (u | site)", **EFFECTS), "three classes"),
    (Additive("trend(t, by=site) + trend(t)", noise_formula="s(x)", **EFFECTS), "times"),
    (Additive("s(x)", noise_column="error"), "known errors"),
    (Additive("s(x)", **LIMITS), "limits"),
    *((Additive(**options), table) for options, table in FAMILIES[:5]),
    (GP("periodic+matern32"), "numbers"),
    (GP(n_inducing=5, noise_column="error", **EFFECTS), "known errors"),
    (BNE("m*", delta=False, transform="sqrt"), "members"),
    *((model, "limits") for model in (BNE(**LIMITS), BNN(**SMALL, noise="student", **LIMITS))),
    (BNE(resolution=0.25, **LIMITS), "steps and limits"),
    (models.Dropout(**SMALL), "numbers"),
    (models.BatchEnsemble(**SMALL, n_members=3), "three classes"),
]


def function(program, gradient=True):
    """The log density and its gradient, with nothing compiled."""
    logp, values = program.logp(), program.value_vars
    outputs = [logp, *(pytensor.grad(logp, values) if gradient else ())]
    return pytensor.function(values, outputs, mode=Mode("py", "None"), accept_inplace=True)


def name(value):
    return re.sub(" at 0x.*", "", repr(value))


@pytest.mark.parametrize(
    ("model", "table"),
    [*USUAL, *(pytest.param(*case, marks=pytest.mark.slow) for case in OTHERS)],
    ids=name,
)
def test_both_forms_have_one_density_and_gradient(model, table):
    X, y = TABLES[table]
    X = with_terms(X) if "site" in model.effects else X
    plain = model.build(X, y, fill_missing=True)
    assert not any(v.owner and isinstance(v.owner.op, Fused) for v in ancestors([plain.logp()]))
    assert {plain.named_vars_to_dims[v.name][0] for v in plain.data_vars} == {"obs"}
    assert ("group_mean" in plain.coords) == (table == "group means")

    # Other rows go in through the containers alone. Vecchia's neighbours are the training rows'.
    rows = np.arange(len(plain.training))
    if getattr(model, "solver", None) != "neighbours":
        rows = np.random.default_rng(0).permutation(rows)
        rows = rows if isinstance(model, MLE) else rows[:-3]  # its coordinates follow the mean of y
    for container in plain.data_vars:
        container.set_value(container.get_value()[rows])
    fused = model.program(plain.training.take(rows))
    assert [v.name for v in plain.value_vars] == [v.name for v in fused.value_vars]

    ours, theirs = function(plain), function(fused)
    centre = pm.initial_point.make_initial_point_expression(
        free_rvs=fused.free_RVs,
        rvs_to_transforms=fused.rvs_to_transforms,
        initval_strategies=fused.rvs_to_initial_values,
        return_transformed=True,
    )
    centre = pytensor.function([], centre, mode=Mode("py", "None"), accept_inplace=True)()
    for seed in range(2):
        rng = np.random.default_rng(seed)
        point = [value + 0.3 * rng.standard_normal(value.shape) for value in centre]
        for found, expected in zip(ours(*point), theirs(*point), strict=True):
            assert np.isfinite(found).all()
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
