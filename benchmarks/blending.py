"""Which weights predict fresh rows best, and is the blend's stated score honest?

Five kernel regressions stand in for the zoo, since their LOO is exact and takes milliseconds.
Each way of weighting them is set beside the single model with the best LOO, on 300 fresh rows.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import TARGETS, parser, show
from scipy import special, stats
from scipy.spatial.distance import cdist

from uqzoo.api.conclusion import WORTH_BLENDING
from uqzoo.base.arrays import Array
from uqzoo.base.parallel import serial_blas
from uqzoo.validation.bagged_stacking import bagged_stacking, contenders
from uqzoo.validation.model_weights import stacking

#: By the number of training rows, how many random splits each table gets.
SPLITS = {37: 12, 100: 8, 375: 3}
FRESH = 300


def tables(folder: Path) -> Iterator[tuple[Array, Array]]:
    """The study's tables, two from UCI, and a generated line, wave and step."""
    named = {path: "y" for path in sorted(folder.glob("study/*.csv")) if path.stem != "published"}
    named |= {folder / f"{name}.csv": TARGETS[name] for name in ("concrete", "energy")}
    for path, target in named.items():
        table = pd.read_csv(path)
        yield table.drop(columns=target).to_numpy(float), table[target].to_numpy(float)
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (1000, 4))
    a, b, c, _ = x.T
    for f, sd in ((a + b / 2, 0.5), (np.sin(3 * a) + b * c, 0.2), ((a > 0) + b, 0.2)):
        yield x, rng.normal(f, sd)


def regression(kernels: list[Array], y: Array) -> tuple[Array, Array]:
    """Means and sds by the kernel and noise of highest evidence: LOO's, then the fresh rows'."""
    rows = len(y)
    fits = []
    for kernel in kernels:
        values, vectors = np.linalg.eigh(kernel[:rows, :rows])
        for noise in np.geomspace(1e-4, 100, 19):
            spectrum = values.clip(0) + noise
            scale = np.mean((y @ vectors) ** 2 / spectrum)
            misfit = rows * np.log(scale) + np.log(spectrum).sum()
            fits.append((misfit, kernel, vectors, spectrum, noise, scale))
    _, kernel, vectors, spectrum, noise, scale = min(fits, key=lambda fit: fit[0])
    precision = vectors / spectrum @ vectors.T
    own = np.diag(precision)
    cross = kernel[rows:, :rows]
    fresh = np.diag(kernel)[rows:] + noise - (cross @ precision * cross).sum(axis=1)
    means = np.r_[y - precision @ y / own, cross @ precision @ y]
    return means, np.sqrt(scale * np.r_[1 / own, fresh])


def predictions(x: Array, y: Array) -> Array:
    """The means and the sds, each as rows x models. `y` is that of the first rows."""
    x = x[:, x[: len(y)].std(axis=0) > 0]
    x = ((x - x[: len(y)].mean(axis=0)) / x[: len(y)].std(axis=0)).clip(-6, 6)
    line = x @ x.T / x.shape[1] + 1
    apart = cdist(x, x) / np.sqrt(x.shape[1])
    additive = np.mean([np.exp(-np.abs(column[:, None] - column) / 3) for column in x.T], axis=0)
    rough = [(1 + apart / length) * np.exp(-apart / length) for length in (0.5, 1.5, 4)]
    smooth = [line / 2 + np.exp(-(apart**2) / length) for length in (1, 4)]
    each = [regression(k, y) for k in ([line], [line**2], rough, [line + additive], smooth)]
    return np.transpose(each, (1, 2, 0))


def crps(means: Array, sds: Array, y: Array, weights: Array) -> float:
    """The mean CRPS of a mixture of normals."""

    def distance(mean: Array, sd: Array) -> Array:
        return mean * special.erf(mean / sd / np.sqrt(2)) + 2 * sd * stats.norm.pdf(mean / sd)

    within = distance(means[:, None] - means[..., None], np.hypot(sds[:, None], sds[..., None]))
    to_y = distance(means - y[:, None], sds)
    return float(np.mean(to_y @ weights - within @ weights @ weights / 2))


def trial(x: Array, y: Array, rows: int) -> dict[str, float]:
    """Each weighting's gain in nats a row and its CRPS ratio, against the single model's."""
    y = (y - y[:rows].mean()) / y[:rows].std()
    means, sds = predictions(x, y[:rows])
    scores = stats.norm.logpdf(y[:, None], means, sds)
    loo, fresh = scores[:rows], scores[rows:]
    near = contenders(loo)
    bagged = np.zeros(len(near))
    bagged[near], out_of_bag = bagged_stacking(loo[:, near])
    single = np.eye(len(near))[loo.sum(axis=0).argmax()]
    stated = special.logsumexp(loo[:, near], 1, out_of_bag).sum()
    is_chosen = stated - loo.sum(axis=0).max() > WORTH_BLENDING

    def on_fresh(weights: Array) -> tuple[float, float]:
        # A floor keeps one wild row from deciding the mean over all tables.
        density = special.logsumexp(fresh, 1, weights).clip(-15).mean()
        return density, crps(means[rows:], sds[rows:], y[rows:], weights)

    found = {"recommended": float(is_chosen)}
    ways = {"stacking": stacking(loo), "bagged": bagged, "run": bagged if is_chosen else single}
    base = on_fresh(single)
    for name, weights in ways.items():
        own = on_fresh(weights)
        found |= {f"{name}_gain": own[0] - base[0], f"{name}_crps": own[1] / base[1]}
    found["own_weights_flatter"] = special.logsumexp(loo, 1, bagged).sum() - stated
    return found


if __name__ == "__main__":
    folder = parser(__doc__).parse_args().data
    rng = np.random.default_rng(1)
    for rows, splits in SPLITS.items():
        trials = []
        for x, y in tables(folder):
            for _ in range(splits):
                some = rng.permutation(len(y))[: rows + FRESH]
                with serial_blas():
                    trials.append(trial(x[some], y[some], rows))
        show(f"{rows} rows", **pd.DataFrame(trials).mean())
