"""The demo's four tables, and the run on each."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.datasets import load_diabetes, load_iris

from uqzoo.tables import write_table
from uqzoo.workflow.job import Job, Modelling, Roles, Sampling, Validation
from uqzoo.workflow.preparation import check_folder


def demo_jobs(folder: Path, seed: int) -> list[Job]:
    """Write the tables to a folder, and describe their runs."""
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    return [make(folder, seed) for make in (ensemble_job, diabetes_job, iris_job, faults_job)]


def ensemble_rows(rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, float]:
    """Two wrong members beside skewed noise of changing size, and the true log density of y."""
    x = rng.uniform(-3, 3, rows)
    mean = np.sin(1.5 * x) + x / 2
    sd = 0.15 + 0.5 * special.expit(2 * x)
    truth = stats.gamma(3, loc=mean - np.sqrt(3) * sd, scale=sd / np.sqrt(3))
    y = truth.rvs(random_state=rng)
    frame = pd.DataFrame({"x": x, "pred_line": x / 2, "pred_wave": np.sin(1.2 * x), "y": y})
    return frame, float(truth.logpdf(y).sum())


def ensemble_job(folder: Path, seed: int) -> Job:
    """Write the generated data, and describe their run."""
    rng = np.random.default_rng(seed)
    train, _ = ensemble_rows(400, rng)
    test, truth = ensemble_rows(250, rng)
    write_table(folder / "ensemble.csv", train)
    write_table(folder / "ensemble-test.csv", test)
    return Job(
        table=folder / "ensemble.csv",
        out=folder / "ensemble",
        roles=Roles("y", members=["pred_*"]),
        modelling=Modelling(["linear", "bne"]),
        sampling=Sampling(seed),
        validation=Validation(folder / "ensemble-test.csv"),
        title="Two wrong models, and a known truth",
        notes=[
            "The truth is y = sin 1.5x + x/2, plus skewed noise whose sd grows from 0.15 to 0.65.",
            "The members are x/2 and sin 1.2x, so their mean and their noise are both wrong.",
            f"On the {len(test)} test rows, the true distribution has an ELPD of {truth:.1f}.",
        ],
    )


def diabetes_job(folder: Path, seed: int) -> Job:
    """Write the diabetes data that scikit-learn ships, and describe their run."""
    patients = load_diabetes(as_frame=True, scaled=False).frame
    write_table(folder / "diabetes.csv", patients.rename(columns={"target": "progression"}))
    return Job(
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


def iris_job(folder: Path, seed: int) -> Job:
    """Write the irises that scikit-learn ships, and describe their run."""
    irises = load_iris(as_frame=True)
    sepals = irises.data.iloc[:, :1].set_axis(["sepal_length"], axis=1)
    write_table(folder / "iris.csv", sepals.assign(species=irises.target_names[irises.target]))
    return Job(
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


def faults_job(folder: Path, seed: int) -> Job:
    """Write generated counts, and describe their run."""
    rng = np.random.default_rng(seed)
    pumps = pd.DataFrame(
        rng.uniform([1, 0, 0], [12, 20, 1], (200, 3)), columns=["months", "age", "paint"]
    )
    rate = rng.gamma(4, 1 / 4, len(pumps)) * np.exp(0.1 * pumps["age"] - 1.5)
    write_table(
        folder / "faults.csv", pumps.round(2).assign(faults=rng.poisson(rate * pumps["months"]))
    )
    return Job(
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
