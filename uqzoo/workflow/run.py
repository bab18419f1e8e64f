"""`uqzoo.run`: the automatic run, for Python."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from uqzoo.base.audience import speaking_to
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import Executor
from uqzoo.base.progress import status
from uqzoo.contract.spec import Method, Task
from uqzoo.workflow.dask_cluster import as_executor, connect
from uqzoo.workflow.failures import noting_interrupts
from uqzoo.workflow.job import Job
from uqzoo.workflow.log import Log, Silent, warning_afterwards
from uqzoo.workflow.option_values import parse
from uqzoo.workflow.pipeline import carry_out
from uqzoo.workflow.preparation import prepare
from uqzoo.workflow.result import Result

type Names = str | Sequence[str] | None


def run(
    table: Any,
    *,
    target: str | None = None,
    features: Names = None,
    members: Names = None,
    effects: Names = None,
    places: Names = None,
    models: Names = None,
    formula: str | None = None,
    noise_formula: str | None = None,
    task: Task | None = None,
    log: bool = False,
    noise: str | None = None,
    transform: str | None = None,
    bounds: tuple[float | None, float | None] | None = None,
    resolution: float | None = None,
    censoring: str | None = None,
    censored_column: str | None = None,
    exposure_column: str | None = None,
    noise_column: str | None = None,
    trials_column: str | None = None,
    weight_column: str | None = None,
    levels: str | Sequence[Any] | None = None,
    count_copies: bool = False,
    group: str | None = None,
    time: str | None = None,
    folds: int | None = None,
    horizon: int | None = None,
    test: Any = None,
    refits: int | None = None,
    thorough: bool = False,
    budget: float | None = None,
    plan: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    seed: int | None = None,
    method: Method | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    extend: bool = True,
    drop_missing: bool = False,
    missing: str | float | Sequence[str | float] | None = None,
    text: Names = None,
    decimal: str | None = None,
    date_order: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    skip_rows: int | Sequence[int] | None = None,
    sheet: str | int | None = None,
    out: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Result:
    """Fit several models to a table, compare them on held-out rows, and say which to use.

    It does what the command `uqzoo run` does, and each flag is a keyword. Where several names may
    be given, give one or a list; columns may be patterns, such as `"pred_*"`.

    Parameters
    ----------
    table
        A pandas or Polars DataFrame, or the path of a CSV, TSV, Excel or Parquet file.
    target
        The column to predict, unless the left side of `formula` names it.
    features
        The inputs. By default, every other column that is not an identifier.
    members
        Columns of other models' predictions, which `"bne"` weighs as an ensemble.
    effects
        Columns of groups, such as sites, that each get a random effect. By default, those whose
        rows are found to share an error. `"none"` turns that search off.
    places
        The columns of a longitude and a latitude, such as `("lon", "lat")`.
    models
        By default `"linear"`, `"polynomial"`, `"additive"`, `"gp"`, `"bne"` and `"bnn"`, as far as
        they suit the table. There are also `"mle"`, `"deepkernel"`, `"deepgp"`,
        `"deepensemble"`, `"batchensemble"`, `"dropout"` and `"priornetwork"`.
    formula, noise_formula
        The terms of `"additive"`, such as `"y ~ x + s(z) + (x | site)"`, and those of the log of
        its noise's sd. The other models get the formula's groups as effects. By default, each
        input has a smooth, and slopes by group are added where held-out errors show them.
    task
        `"regression"` or `"classification"`. By default, labels and booleans are classes.
    log
        Whether to model the log of the target.
    noise, transform, bounds, resolution, censoring
        The kind of target, as the models take it. If nothing describes the target, counts,
        bounds and rounding are detected from its values.
    censored_column, exposure_column, noise_column
        Columns that say where the target is only a limit, what a count is proportional to, and
        each row's known measurement error as a standard deviation.
    trials_column
        The column of trials, of which a binomial target counts the successes.
    weight_column
        The column that says how many times each row counts: frequencies, and not survey weights.
    levels
        The target's levels, from the lowest to the highest, as an ordinal target of text needs.
    count_copies
        Whether to count duplicate rows that seem to have been entered twice.
    group
        A column whose groups are held out whole.
    time
        The column of times. Each stretch is then scored from its past, and `"timeseries"` joins the
        models. By default, a date or a year on which held-out errors depend. `"none"` turns that
        search off.
    horizon
        The steps of time in each stretch that is scored. By default, about one season.
    folds
        Score by K-fold, in place of PSIS-LOO. With `group` or `time` it is 5 by default.
    test
        Score on these rows: a DataFrame or a path, with the target among its columns.
    refits
        The most refits that a model may spend on repairing its LOO.
    thorough
        Whether to continue, repair and plot even the models that cannot be the best, and to keep
        every draw.
    budget
        The seconds that the run may take. It cuts rows, draws and models to fit, and says which.
    plan
        The `plan` of an earlier result, or its `plan.json`, to repeat that run exactly.
    seed
        By default, that of the fits in `out`, or a new one. The result has it as `seed`.
    method, draws, tune, chains, cores, extend
        As for `Model.fit`. By default, each model's own.
    drop_missing
        Whether to leave out incomplete rows, in place of imputing their inputs.
    missing
        Further values that mean missing, such as -999.
    text
        Columns that hold labels, whatever they look like.
    decimal, date_order
        How to read numbers and dates that are given as text: `"point"` or `"comma"`, and `"dmy"`,
        `"mdy"` or `"ymd"`.
    delimiter, encoding, header_row, skip_rows, sheet
        Where the cells are in a file, whose rows count from 1. They are refused for a DataFrame.
    out
        A folder for the fits, the comparison and the report. A later run into it reuses the fits
        that are unchanged. By default, nothing is written.
    scheduler, executor
        Where to fit the models and their folds: the address of a Dask scheduler, or else a Dask
        client or a `concurrent.futures` executor.
    progress
        Whether to show progress bars, in a terminal or a notebook.

    Returns
    -------
    Result
        The answer, the comparison and the fits. It predicts, and writes the report.

    Raises
    ------
    InputError
        If the table or an option cannot be used.
    SamplingError
        If every model fails. If only some do, they are left out with a warning.

    Warns
    -----
    TrustWarning
        Of whatever the command would warn of. Each has its `findings`.

    Examples
    --------
    >>> result = uqzoo.run(X.assign(y=y), target="y", models=["linear", "polynomial"], seed=0)
    >>> result.answer.model, result.answer.important
    ('polynomial', [['x']])
    """
    options = dict(locals())  # every argument, by name
    with speaking_to("run"), noting_interrupts():
        job = Job.from_options(options)
        address = parse("scheduler", scheduler)
        if address is not None and executor is not None:
            raise InputError("scheduler= and executor= both say where to work. Leave one out.")
        given = as_executor(executor)
        record = Log(Silent(parse("progress", progress)))
        # What is found in the table is worth hearing before the long wait for the fits.
        with warning_afterwards(record), status("Reading the table", record.listener.progress):
            prepared = prepare(job, record)
        with (
            warning_afterwards(record),
            status("Fitting", record.listener.progress),
            connect(address, record) as cluster,
        ):
            return carry_out(prepared, cluster or given, record)
