"""The class that users and the zoo subclass."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from uqzoo.api.fit import Fit
from uqzoo.base.arrays import Array, Draws, resample
from uqzoo.base.errors import InputError, check_choice
from uqzoo.base.parallel import Executor, executor_map
from uqzoo.contract.spec import Method, SamplerName, Spec, checked, limited, prepared
from uqzoo.data.rows import Data, Rows
from uqzoo.data.training import MIN_ROWS
from uqzoo.findings import warn
from uqzoo.inference.settings import Settings
from uqzoo.posterior.posterior import findings_of
from uqzoo.predictive.families import Components

if TYPE_CHECKING:
    import pymc as pm


class Model(Spec):
    """An immutable specification of a model.

    A subclass is a frozen dataclass that supplies `program`, and gets sampling, intervals,
    decomposition, comparison, reports and storage. The other hooks are optional.

    Parameters
    ----------
    priors
        By parameter name, a `Prior` or a fixed value, in the user's units.
    transform
        `"log"` models ln y. Quantiles, densities and scores stay on the scale of y. The zoo's
        models also take `"sqrt"`, counts, censoring, bounds and rounding: see `Observed`.
    task
        By default, a text or boolean target means classification, and any other regression.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> import pymc as pm
    >>> @dataclass(frozen=True, repr=False)
    ... class Parabola(uqzoo.Model):
    ...     def program(self, data):
    ...         with pm.Model() as program:
    ...             mean = pm.Normal("a", 0, 5) * pm.Data("x", data.x[:, 0]) ** 2
    ...             noise_sd = pm.HalfNormal("noise_sd", 2)
    ...             pm.Normal("y", mean, noise_sd, observed=pm.Data("observed", data.y))
    ...         return program
    >>> Parabola().build(X[["x"]], y).free_RVs
    [a, noise_sd]
    """

    def components(self, data: Data, draws: Draws, rows: Rows) -> Components:
        """The distribution of y at `rows`, for each of the `draws`.

        By default it is read from the graph of `program`. A model that writes its own predicts
        sooner, and without importing PyMC.
        """
        from uqzoo.foreign import own_program

        return own_program.components(self, data, draws, rows)

    @property
    def _is_read(self) -> bool:
        return type(self).components is Model.components

    def joint_parts(
        self, data: Data, draws: Draws, rows: Rows, size: int, rng: np.random.Generator
    ) -> tuple[Components, Draws]:
        if not self._is_read:
            return super().joint_parts(data, draws, rows, size, rng)
        from uqzoo.foreign import own_program

        chosen = resample(draws, size, rng)
        return own_program.components(self, data, chosen, rows, rng), chosen

    def faults_at(self, data: Data, draws: Draws, rows: Rows) -> dict[str, Array]:
        if not self._is_read:
            return {}
        from uqzoo.foreign import own_program

        return own_program.faults_at(self, data, draws, rows)

    def loo_log_likelihood(self, data: Data, draws: Draws, index: Array) -> Array | None:
        if not self._is_read:
            return None
        from uqzoo.foreign import own_program

        return own_program.loo_log_likelihood(self, data, draws, index)

    def _as_observed(self, data: Data) -> Data:
        if not self._is_read:
            return data
        from uqzoo.foreign import own_program

        return own_program.as_observed(self, data)

    def build(self, X: Any, y: Any, *, fill_missing: bool = False) -> "pm.Model":
        """The model of this table as a plain PyMC program, with the density that `fit` samples.

        Its `pm.Data` are the encoded inputs `X`, the target `observed`, and any other columns that
        the model reads. `program.data_for(X)` gives their values at other rows. Under a
        `transform`, it observes the transformed target.

        Parameters
        ----------
        X, y, fill_missing
            As for `fit`.

        Returns
        -------
        Textbook
            A `pm.Model`.

        Examples
        --------
        >>> program = Linear().build(X, y)
        >>> program.data_vars, program.observed_RVs
        ([X, observed], [y])
        """
        from uqzoo.contract.textbook import Textbook

        return Textbook.of(self, prepared(self, checked(self, X, y, fill_missing=fill_missing)))

    def _check_sampler(self, sampler: str, method: str) -> None:
        check_choice("sampler", sampler, ("uqzoo", "pymc"))
        if sampler == "uqzoo" or method == "nuts":
            return
        if "nuts" in self.methods:
            raise InputError(
                f"sampler='pymc' runs NUTS, and method={method!r} does not. Leave one of them out."
            )
        raise InputError(
            f"{type(self).__name__} is optimised and not sampled, so it takes no sampler='pymc'. "
            "Leave that out, or use a sampled model such as Linear or BNN."
        )

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        seed: int | None = None,
        draws: int | None = None,
        tune: int | None = None,
        chains: int | None = None,
        cores: int | None = None,
        extend: bool = True,
        method: Method | None = None,
        sampler: SamplerName = "uqzoo",
        progress: bool = True,
        drop_missing: bool = False,
        fill_missing: bool = False,
        count_copies: bool = False,
        max_rows: int | None = None,
        executor: Executor | None = None,
    ) -> Fit:
        """Find the posterior.

        Parameters
        ----------
        X
            A pandas or Polars DataFrame, a dict of columns, or an array. Columns may hold numbers,
            booleans, text or dates; a date becomes days, and a duration seconds. A text column's
            baseline is its first level: in a `Categorical`'s order, or else sorted. A constant
            column is left out, and with no inputs the intercept is fitted alone.
        y
            One target for each row. A Series is aligned with `X` by its index. If the labels differ
            and one index is the default 0, 1, 2, ..., rows are paired by position. Any other
            mismatch is refused. So is another order, if either has the default index, since that
            may have been made afresh for shuffled rows.
        seed
            The same seed gives the same fit on any number of cores. If None, one is chosen, and
            recorded in `fit.settings`.
        draws, tune, chains
            Run lengths per chain. By default the model chooses.
        cores
            The most chains to run at once. By default, one per core.
        extend
            Whether a run of default length that falls short of `health.ok` may be continued.
        method
            `"nuts"`, `"exact"` for a closed form, or the approximations `"laplace"` and `"advi"`.
            A model that is no posterior takes only `"optimise"`.
        sampler
            `"pymc"` runs `pm.sample` on what `build` returns, in place of uqzoo's faster NUTS. Such
            a run is never continued, and refits for cross-validation use uqzoo's.
        progress
            Whether to show progress on a terminal or in a notebook.
        drop_missing
            Drop rows with missing or infinite cells, with a warning, in place of refusing them.
        fill_missing
            Fill the inputs' empty cells, here and in new rows, and widen those rows' predictions.
            Empty text is a level of its own, and a level that training lacked is an empty cell.
            With `drop_missing`, only rows that cannot be filled are dropped.
        count_copies
            Count every row, even those that seem to have been entered twice.
        max_rows
            Fit a random subset of at most so many rows, with every class and label in it. The fit
            still holds the whole table, and can be compared and blended with others of that table.
        executor
            Where to run the fit, such as a Dask client.

        Returns
        -------
        Fit
            It predicts, decomposes, scores and saves.

        Raises
        ------
        InputError
            If the table or an option cannot be used.

        Warns
        -----
        TrustWarning
            If something in the table is suspect, or `fit.health.ok` is false.

        References
        ----------
        Hoffman and Gelman (2014). The No-U-Turn sampler: adaptively setting path lengths in
        Hamiltonian Monte Carlo.

        Examples
        --------
        >>> Linear().fit(X, y, seed=0)
        <Fit of Linear() to 60 rows by nuts: sampling ok>
        """
        from uqzoo.posterior.fitting import find_posterior

        check_choice("method", method or self.methods[0], self.methods)
        self._check_sampler(sampler, method or self.methods[0])
        settings = Settings.chosen(method or self.methods[0], seed, draws, tune, chains, cores)
        settings = replace(settings, extend=bool(extend), sampler=sampler)
        data = checked(self, X, y, drop_missing, count_copies, fill_missing)
        data = limited(self, data, max_rows)
        settings = replace(settings, max_rows=None if max_rows is None else int(max_rows))
        # Only a closed form takes so few rows, unless the user asks for NUTS.
        if method is None and sampler == "uqzoo" and len(data) < MIN_ROWS:
            settings = replace(settings, method="exact")
        for finding in findings_of(self, data):
            if finding.severity != "note":
                warn(finding, stacklevel=2)
        [posterior] = executor_map(
            lambda rows: find_posterior(
                self, self._as_observed(prepared(self, rows)), settings, progress
            ),
            [data],
            executor,
        )
        warn(*posterior.sampling_findings, about=repr(self), stacklevel=2)
        return Fit(posterior)
