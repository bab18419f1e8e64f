"""Each level's effects in a program, with the correlation of its intercept and its slopes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.contract.effect_terms import EffectTerms
from uqzoo.contract.form import constant
from uqzoo.data.rows import Data

#: LKJ's shape. Above 1, it keeps a few groups from suggesting a perfect correlation.
_LKJ_SHAPE = 2.0


def correlations(terms: EffectTerms) -> dict[str, Any]:
    """The correlation matrix of all terms, and its root, from partial correlations.

    Those are independent under LKJ (Lewandowski, Kurowicka and Joe, 2009), so one vector of them
    serves any number of sets.
    """
    import pymc as pm
    import pytensor.tensor as pt

    later, earlier = terms.pairs
    names = [f"{terms.names[j]}, {terms.names[i]}" for i, j in zip(later, earlier, strict=True)]
    pm.modelcontext(None).add_coord("effect_pair", names)
    after = np.searchsorted(terms.sets, terms.sets[earlier], "right") - earlier - 1
    shape = constant(None, _LKJ_SHAPE + (after - 1) / 2)
    shares = pm.Beta("effect_partial", shape, shape, dims="effect_pair")
    places = constant(None, later), constant(None, earlier)
    identity = constant(None, np.eye(len(terms)))
    partials = pt.zeros_like(identity)[places].set(2 * shares - 1)
    log_left = pt.log1p(-(partials**2)) @ constant(None, np.tri(len(terms), k=-1).T.copy())
    root = (partials + identity) * pt.exp(log_left / 2)
    correlation = root @ root.T
    pm.Deterministic("effect_corr", correlation[places], dims="effect_pair")
    return {"effect_root": root, "effect_correlation": correlation}


def effects(data: Data, terms: EffectTerms, p: Mapping[str, Any]) -> Any:
    """Add `effect`, as `effect_sd` times scores of variance 1."""
    import pymc as pm
    import pytensor.tensor as pt

    dims = ["effect_level"]
    if data.n_logits > 2:
        pm.modelcontext(None).add_coord("logit", [str(label) for label in data.schema.logits])
        dims.append("logit")
    if "effect_root" in p:
        scores = _correlated_scores(terms, p["effect_root"], dims, data.n_logits)
    else:
        scores = pm.Normal("effect_raw", dims=dims)
    sd = p["effect_sd"][constant("owner", np.repeat(np.arange(len(terms)), terms.sizes))]
    return pm.Deterministic("effect", pt.shape_padright(sd, len(dims) - 1) * scores, dims=dims)


def _correlated_scores(terms: EffectTerms, root: Any, dims: list[str], classes: int) -> Any:
    """Scores whose correlation within a level has this `root`, L.

    They are c r + (1 - c) L r, for the sampler's r and the level's `centring` c. Independent r suit
    a level with few rows. Where many rows fix its slopes, each change of the correlation would have
    to be undone by r, so r is then the scores themselves.
    """
    import pymc as pm
    import pytensor.tensor as pt

    pairs = np.nonzero(np.tril(terms.sets[:, None] == terms.sets))
    level = np.concatenate([np.arange(size) for size in terms.sizes[pairs[0]]])
    entries = np.repeat(pairs, terms.sizes[pairs[0]], axis=1)
    places = constant(None, np.vstack([entries, terms.firsts[entries] + level]))
    owner = constant(None, np.repeat(np.arange(len(terms)), terms.sizes))
    trailing = len(dims) - 1
    centring = constant(
        None, np.outer(terms.centring, np.ones(classes)) if trailing else terms.centring
    )

    def times(matrix: Any, values: Any, places: Any) -> Any:
        parts = pt.shape_padright(matrix[places[0], places[1]], trailing) * values[places[3]]
        return pt.zeros_like(values)[places[2]].inc(parts)

    def logp(raw: Any, root: Any, centring: Any, places: Any, owner: Any) -> Any:
        inverse = pt.linalg.solve_triangular(root, pt.identity_like(root), lower=True)
        independent = centring * times(inverse, raw, places) + (1 - centring) * raw
        stretch = centring / pt.shape_padright(pt.diag(root)[owner], trailing) + 1 - centring
        return pt.sum(pt.log(stretch) - (independent**2 + np.log(2 * np.pi)) / 2)

    def random(root: Array, centring: Array, *_: Any, rng: np.random.Generator, size: Any) -> Array:
        raw = rng.standard_normal(centring.shape)
        inverse = np.linalg.inv(root)
        for row, column in zip(*pairs, strict=True):  # forward substitution, for all levels at once
            own, other = (slice(*terms.firsts[k : k + 2]) for k in (row, column))
            if row == column:
                raw[own] /= centring[own] * inverse[row, row] + 1 - centring[own]
            else:
                raw[own] -= centring[own] * inverse[row, column] * raw[other]
        return raw

    shape = "n,k" if trailing else "n"
    raw = pm.CustomDist(
        "effect_raw",
        *(root, centring, places, owner),
        logp=logp,
        random=random,
        support_point=lambda _variable, _size, _root, centring, *_: pt.zeros_like(centring),
        signature=f"(q,q),({shape}),(a,b),(n)->({shape})",
        dims=dims,
    )
    return centring * raw + (1 - centring) * times(root, raw, places)
