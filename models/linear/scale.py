"""The default prior of a `Linear` model, whose scale is learnt, and a first guess at that scale."""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.data.rows import Data
from uqzoo.models.linear.conjugate import LOG_MASSES, SCALES
from uqzoo.models.linear.options import Options, known_sd
from uqzoo.models.linear.ridge import Ridge

#: The level's prior sd, in units of the noise or of the spread of y.
SPREAD = 2.5


def learnt_scale(
    model: Options, data: Data, design: Array, mean: Array, rough: float, conjugate: bool
) -> dict[str, Array]:
    """The state for centred terms that share one scale, beside a level that has its own."""
    terms, spread = design.shape[1], data.schema.y_scale
    root = np.eye(terms) / np.sqrt(max(terms - 1, 1))
    root[0] = -design.mean(axis=0) @ root
    root[0, 0] = SPREAD
    if data.n_classes:
        root[:, 1:] *= SPREAD
        return {"root": root, "reference": np.array(0.0), **_for_classes(data, design @ root)}
    if model.prior_mean is None:
        mean = np.r_[data.y.mean(), mean[1:]]
    elif conjugate:  # the level is not centred on the rows, and may lie many σ from them
        root[0, 0] *= np.hypot(spread, np.mean(data.y - design @ mean)) / rough
    ridge = Ridge(design, data.y, mean, root, pinned=True)
    squares, log_dets = ridge.misfit(SCALES)
    squares += 2 * spread**2 / (1 + SCALES**2)
    profile = LOG_MASSES - (log_dets + np.log1p(SCALES**2) + (len(data) + 1) * np.log(squares)) / 2
    sigma, scale = np.sqrt(squares[profile.argmax()] / len(data)), SCALES[profile.argmax()]
    if not conjugate:
        root, scale = spread * root, scale * sigma / spread
        unit = np.hypot(known_sd(model) or sigma, data.error)
        ridge = Ridge(design, data.y, mean, root, unit, pinned=True)
    numbers = {"reference": float(conjugate), "rough_noise": sigma, "rough_scale": scale}
    scalars = {name: np.array(value) for name, value in numbers.items()}
    return {"mean": mean, "root": root, **scalars, **_whitening(ridge)}


def _for_classes(data: Data, design: Array) -> dict[str, Array]:
    """Whitening by the curvature of a rough fit's likelihood."""
    from sklearn.linear_model import LogisticRegression

    p = np.full((len(data), data.n_classes), 1 / data.n_classes)
    if len(np.unique(data.y)) == data.n_classes:
        p = LogisticRegression(max_iter=1000, tol=1e-3).fit(design, data.y).predict_proba(design)
    terms, weights = design.shape[1], np.maximum((p * (1 - p)).mean(axis=1), 1e-6)
    ridge = Ridge(design, np.zeros(len(data)), np.zeros(terms), np.eye(terms), weights**-0.5, True)
    state = _whitening(ridge)
    if data.n_classes > 2:
        state |= {name: state[name][:, None] for name in ("singular", "projected")}
    return state


def _whitening(ridge: Ridge) -> dict[str, Array]:
    return {"rotation": ridge.rotation, "singular": ridge.singular, "projected": ridge.projected}
