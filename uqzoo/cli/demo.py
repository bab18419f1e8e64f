"""`uqzoo demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from uqzoo.base.errors import InputError, joined
from uqzoo.cli.exits import Exit
from uqzoo.cli.flags import Modelling, Roles, Sampling, Validation, flag
from uqzoo.cli.output import Output

if TYPE_CHECKING:
    import pandas as pd
    from numpy.random import Generator

    from uqzoo.cli.pipeline import Job


def demo(
    *,
    out: Annotated[Path, flag("FOLDER", "Where the data and results go.")] = Path("uqzoo-demo"),
    seed: Annotated[int, flag("N", "The seed of the data and the fits.", min=0)] = 0,
    output: Output,
) -> Exit:
    """See it work, in a few minutes: on an ensemble, a quantity, classes and counts."""
    from uqzoo.cli.pipeline import carry_out

    if any(path.is_file() for path in (out, *out.parents)):
        raise InputError(f"{out} is a file, or lies in one. Give --out the name of a folder.")
    out.mkdir(parents=True, exist_ok=True)
    jobs = [make(out, seed) for make in (ensemble_job, diabetes_job, iris_job, faults_job)]
    codes = []
    results: dict[str, Any] = {}
    for number, job in enumerate(jobs, start=1):
        output.say(f"Part {number} of {len(jobs)}: {job.title}", "bold underline")
        output.say(" ".join(job.notes))
        output.say(f"The same as: {_command(job)}")
        output.say()
        output.results = results[job.out.name] = {}
        codes.append(carry_out(job, None, output))
        output.say()
    output.results = results
    output.say(f"The reports are {joined(str(job.out / 'report.html') for job in jobs)}.")
    return max(codes)


def ensemble_rows(rows: int, rng: "Generator") -> "tuple[pd.DataFrame, float]":
    """Two wrong members beside skewed noise of changing size, and the true log density of y."""
    import numpy as np
    import pandas as pd
    from scipy import special, stats

    x = rng.uniform(-3, 3, rows)
    mean = np.sin(1.5 * x) + x / 2
    sd = 0.15 + 0.5 * special.expit(2 * x)
    truth = stats.gamma(3, loc=mean - np.sqrt(3) * sd, scale=sd / np.sqrt(3))
    y = truth.rvs(random_state=rng)
    frame = pd.DataFrame({"x": x, "pred_line": x / 2, "pred_wave": np.sin(1.2 * x), "y": y})
    return frame, float(truth.logpdf(y).sum())


def ensemble_job(folder: Path, seed: int) -> "Job":
    """Write the generated data, and describe their run."""
    import numpy as np

    from uqzoo.cli.pipeline import Job
    from uqzoo.tables import write_table

    rng = np.random.default_rng(seed)
    train, _ = ensemble_rows(400, rng)
    test, truth = ensemble_rows(250, rng)
    write_table(folder / "ensemble.csv", train)
    write_table(folder / "ensemble-test.csv", test)
    return Job(
        data=folder / "ensemble.csv",
        out=folder / "ensemble",
        roles=Roles("y", members=["pred_*"]),
        modelling=Modelling(["linear,bne"]),
        sampling=Sampling(seed),
        validation=Validation(folder / "ensemble-test.csv"),
        title="Two wrong models, and a known truth",
        notes=[
            "The truth is y = sin 1.5x + x/2, plus skewed noise whose sd grows from 0.15 to 0.65.",
            "The members are x/2 and sin 1.2x, so their mean and their noise are both wrong.",
            f"On the {len(test)} test rows, the true distribution has an ELPD of {truth:.1f}.",
        ],
    )


def diabetes_job(folder: Path, seed: int) -> "Job":
    """Write the diabetes data that scikit-learn ships, and describe their run."""
    from sklearn.datasets import load_diabetes

    from uqzoo.cli.pipeline import Job
    from uqzoo.tables import write_table

    patients = load_diabetes(as_frame=True, scaled=False).frame
    write_table(folder / "diabetes.csv", patients.rename(columns={"target": "progression"}))
    return Job(
        data=folder / "diabetes.csv",
        out=folder / "diabetes",
        roles=Roles("progression"),
        modelling=Modelling(["linear,polynomial,mle"]),
        sampling=Sampling(seed, "exact"),
        title="A year's progression of diabetes, from ten measurements",
        notes=[
            "The 442 patients are those of Efron, Hastie, Johnstone and Tibshirani (2004), as "
            "scikit-learn ships them."
        ],
    )


def iris_job(folder: Path, seed: int) -> "Job":
    """Write the irises that scikit-learn ships, and describe their run."""
    from sklearn.datasets import load_iris

    from uqzoo.cli.pipeline import Job
    from uqzoo.tables import write_table

    irises = load_iris(as_frame=True)
    sepals = irises.data.iloc[:, :1].set_axis(["sepal_length"], axis=1)
    write_table(folder / "iris.csv", sepals.assign(species=irises.target_names[irises.target]))
    return Job(
        data=folder / "iris.csv",
        out=folder / "iris",
        roles=Roles("species"),
        modelling=Modelling(["mle"]),
        sampling=Sampling(seed),
        title="Three species of iris, from the length of their sepals",
        notes=[
            "The 150 flowers are those of Anderson (1935) and Fisher (1936). The species overlap."
        ],
    )


def faults_job(folder: Path, seed: int) -> "Job":
    """Write generated counts, and describe their run."""
    import numpy as np
    import pandas as pd

    from uqzoo.cli.pipeline import Job
    from uqzoo.tables import write_table

    rng = np.random.default_rng(seed)
    pumps = pd.DataFrame(
        rng.uniform([1, 0, 0], [12, 20, 1], (200, 3)), columns=["months", "age", "paint"]
    )
    rate = rng.gamma(4, 1 / 4, len(pumps)) * np.exp(0.1 * pumps["age"] - 1.5)
    write_table(
        folder / "faults.csv", pumps.round(2).assign(faults=rng.poisson(rate * pumps["months"]))
    )
    return Job(
        data=folder / "faults.csv",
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


def _command(job: "Job") -> str:
    import shlex

    flags = {
        "--target": job.roles.target,
        "--members": ",".join(job.roles.members or ()),
        "--exposure-column": job.roles.exposure_column,
        "--method": job.sampling.method,
        "--models": ",".join(job.modelling.models or ()),
        "--test": str(job.validation.test or ""),
        "--seed": str(job.sampling.seed),
        "--out": str(job.out),
    }
    words = [word for name, value in flags.items() if value for word in (name, value)]
    return shlex.join(["uqzoo", "run", str(job.data), *words])
