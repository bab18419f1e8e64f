"""The demo's four tables, and the run on each."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.datasets import load_diabetes, load_iris

from uqzoo.tables import write_table
from uqzoo.workflow.job import Job, Modelling, Roles, Sampling, Validation
from uqzoo.workflow.log import Log
from uqzoo.workflow.preparation import check_folder
from uqzoo.workflow.results_folder import in_the_way, opened

#: A run, and the tables that it reads.
type Part = tuple[Job, dict[Path, pd.DataFrame]]


def demo_jobs(folder: Path, seed: int, log: Log) -> list[Job]:
    """Write the tables to a folder, and describe their runs.

    A table that differs, as another seed's does, is set aside with the results that came from it.
    """
    parts = [make(folder, seed) for make in (_ensemble, _diabetes, _iris, _faults)]
    for job, _ in parts:
        check_folder(Path(str(job.out)))
    changed = [_changed(tables) for _, tables in parts]
    for (job, tables), paths in zip(parts, changed, strict=True):
        if not paths:
            continue
        with opened(Path(str(job.out)), log) as results:
            if stale := [path for path in paths if path.exists()]:
                results.set_aside([*map(results.path, [*results.summaries, *results.fits]), *stale])
            for path in paths:
                results.renew(path, partial(write_table, frames=tables[path]))
    return [job for job, _ in parts]


def _changed(tables: dict[Path, pd.DataFrame]) -> list[Path]:
    """The tables that are not yet on disk as they are. A file with other columns is the user's."""
    changed = []
    for path, frame in tables.items():
        with tempfile.TemporaryDirectory() as scratch:
            write_table(Path(scratch, path.name), frame)
            new = Path(scratch, path.name).read_bytes()
        old = path.read_bytes() if path.exists() else b""
        if old and old.splitlines()[0] != new.splitlines()[0]:
            raise in_the_way(path)
        if old != new:
            changed.append(path)
    return changed


def ensemble_rows(rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, float]:
    """Two wrong members beside skewed noise of changing size, and the true log density of y."""
    x = rng.uniform(-3, 3, rows)
    mean = np.sin(1.5 * x) + x / 2
    sd = 0.15 + 0.5 * special.expit(2 * x)
    truth = stats.gamma(3, loc=mean - np.sqrt(3) * sd, scale=sd / np.sqrt(3))
    y = truth.rvs(random_state=rng)
    frame = pd.DataFrame({"x": x, "pred_line": x / 2, "pred_wave": np.sin(1.2 * x), "y": y})
    return frame, float(truth.logpdf(y).sum())


def _ensemble(folder: Path, seed: int) -> Part:
    """Generated data, whose truth is known."""
    rng = np.random.default_rng(seed)
    train, _ = ensemble_rows(400, rng)
    test, truth = ensemble_rows(250, rng)
    job = Job(
        table=folder / "ensemble.csv",
        out=folder / "ensemble",
        roles=Roles("y", members=["pred_*"]),
        modelling=Modelling(["linear", "gp", "bne", "bnn"]),
        sampling=Sampling(seed),
        validation=Validation(folder / "ensemble-test.csv"),
        title="Two wrong models, and a known truth",
        notes=[
            "The truth is y = sin 1.5x + x/2, plus skewed noise whose sd grows from 0.15 to 0.65.",
            "The members are x/2 and sin 1.2x, so their mean and their noise are both wrong.",
            f"On the {len(test)} test rows, the true distribution has an ELPD of {truth:.1f}.",
        ],
    )
    return job, {folder / "ensemble.csv": train, folder / "ensemble-test.csv": test}


def _diabetes(folder: Path, seed: int) -> Part:
    """The diabetes data that scikit-learn ships."""
    patients = load_diabetes(as_frame=True, scaled=False).frame
    job = Job(
        table=folder / "diabetes.csv",
        out=folder / "diabetes",
        roles=Roles("progression"),
        modelling=Modelling(["linear", "polynomial", "mle"]),
        sampling=Sampling(seed, "exact"),
        title="A year's progression of diabetes, from ten measurements",
        notes=[
            "The 442 patients are those of Efron, Hastie, Johnstone and Tibshirani (2004), as "
            "scikit-learn ships them."
        ],
    )
    return job, {folder / "diabetes.csv": patients.rename(columns={"target": "progression"})}


def _iris(folder: Path, seed: int) -> Part:
    """The irises that scikit-learn ships."""
    irises = load_iris(as_frame=True)
    sepals = irises.data.iloc[:, :1].set_axis(["sepal_length"], axis=1)
    job = Job(
        table=folder / "iris.csv",
        out=folder / "iris",
        roles=Roles("species"),
        modelling=Modelling(["mle"]),
        sampling=Sampling(seed),
        title="Three species of iris, from the length of their sepals",
        notes=[
            "The 150 flowers are those of Anderson (1935) and Fisher (1936). The species overlap."
        ],
    )
    return job, {folder / "iris.csv": sepals.assign(species=irises.target_names[irises.target])}


def _faults(folder: Path, seed: int) -> Part:
    """Generated counts."""
    rng = np.random.default_rng(seed)
    pumps = pd.DataFrame(
        rng.uniform([1, 0, 0], [12, 20, 1], (200, 3)), columns=["months", "age", "paint"]
    )
    rate = rng.gamma(4, 1 / 4, len(pumps)) * np.exp(0.1 * pumps["age"] - 1.5)
    counts = pumps.round(2).assign(faults=rng.poisson(rate * pumps["months"]))
    job = Job(
        table=folder / "faults.csv",
        out=folder / "faults",
        roles=Roles("faults", exposure_column="months"),
        modelling=Modelling(["mle"]),
        sampling=Sampling(seed),
        title="Counts of faults in pumps that were watched for different times",
        notes=[
            "The data are generated. The log of the rate rises by 0.1 a year of age, and "
            "paint is idle."
        ],
    )
    return job, {folder / "faults.csv": counts}
