"""The contract between a model and everything else."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol

import numpy as np

from uqzoo.base.arrays import Array, Draws, resample
from uqzoo.base.errors import InputError, check_choice
from uqzoo.base.parallel import Executor, executor_map
from uqzoo.contract.priors import Priors
from uqzoo.data.rows import Data, Rows, check_data
from uqzoo.predictive.families import Components

if TYPE_CHECKING:
    import pymc as pm

    from uqzoo.api.fit import Fit

type Task = Literal["regression", "classification"]
type Method = Literal["nuts", "exact", "laplace", "advi"]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How a model asks to be sampled. A plan affects efficiency, never the posterior.

    Attributes
    ----------
    draws, tune, chains, max_depth, target_accept
        Defaults for NUTS.
    starts
        Places to start from, as values by variable name. Others begin at their prior's centre.
    geometry
        `"laplace"` whitens by the curvature at the mode. `"blocks"` whitens each of `blocks`
        given its amplitude. `"separate"` climbs from each start for `climb` steps, and gives each
        chain its own result: for posteriors with many modes.
    blocks
        Pairs of names: standard normal coefficients, and the scalar that multiplies them, if any.
    nuisance
        Variables that mean nothing one by one. Summaries leave them out, and convergence is judged
        on predictions in their place.
    extend
        Whether a default run that falls short of `health.ok` is worth continuing.
    predictive_draws
        Predictions use at most this many evenly spaced draws.
    needs_folds
        A clause that says why LOO would flatter this fit, if it would. A repair then uses K-fold.
    notes
        Sentences that a user should see, such as the use of an approximation.
    """

    draws: int = 1000
    tune: int = 300
    chains: int = 4
    max_depth: int = 10
    target_accept: float = 0.8
    starts: Sequence[Mapping[str, Any]] = ({},)
    geometry: Literal["laplace", "blocks", "separate"] = "laplace"
    climb: int = 200
    blocks: Sequence[tuple[str, str]] = ()
    nuisance: Sequence[str] = ()
    extend: bool = True
    predictive_draws: int = 1000
    needs_folds: str = ""
    notes: Sequence[str] = ()


class ClosedForm(Protocol):
    """A posterior, or an estimate's sampling distribution, that needs no Markov chain."""

    @property
    def log_evidence(self) -> float | None:
        """The log marginal likelihood of `data.y`, or None where there is no prior."""

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        """Independent draws of the program's variables."""

    def predictive(self, rows: Rows) -> tuple[Components, Array]:
        """Components and their shares, whose mixture is the predictive distribution."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Model:
    """An immutable specification of a model.

    A subclass is a frozen dataclass that supplies `program` and `components`, and gets sampling,
    intervals, decomposition, comparison, reports and storage. The other hooks are optional.

    Parameters
    ----------
    priors
        By parameter name, a `Prior` or a fixed value, in the user's units.
    transform
        `"log"` models ln y. Quantiles, densities and scores stay on the scale of y.
    task
        By default, a text or boolean target means classification, and any other regression.
    """

    priors: Mapping[str, Any] = field(default_factory=Priors)
    transform: Literal["log"] | None = None
    task: Task | None = None

    tasks: ClassVar[tuple[Task, ...]] = ("regression",)
    #: The values of `method` that the model takes. The first is the default.
    methods: ClassVar[tuple[Method, ...]] = ("nuts", "exact", "laplace", "advi")

    def __post_init__(self) -> None:
        object.__setattr__(self, "priors", Priors(self.priors))
        check_choice("transform", self.transform, (None, "log"))
        if self.task is not None:
            check_choice("task", self.task, self.tasks)

    def __repr__(self) -> str:
        shown = []
        for item in fields(self):
            default = item.default if item.default_factory is MISSING else item.default_factory()
            if (value := getattr(self, item.name)) is not default and value != default:
                shown.append(f"{item.name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"

    def build(self, X: Any, y: Any) -> "pm.Model":
        """The generative PyMC program for this data."""
        return self.program(self._prepared(self._checked(X, y)))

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
        method: Method | None = None,
        progress: bool = True,
        drop_missing: bool = False,
        executor: Executor | None = None,
    ) -> "Fit":
        """Find the posterior.

        Parameters
        ----------
        X
            A pandas or Polars DataFrame of numeric, boolean, text or date columns, or an array.
        y
            One target for each row.
        seed
            The same seed gives the same fit on any number of cores. If None, one is chosen, and
            recorded in `fit.settings`.
        draws, tune, chains
            Run lengths per chain. By default the model chooses, and may continue a run that falls
            short of `health.ok`.
        cores
            The most chains to run at once. By default, one per core.
        method
            `"nuts"`, `"exact"` for a closed form, or the approximations `"laplace"` and `"advi"`.
        progress
            Whether to show progress on a terminal or in a notebook.
        drop_missing
            Drop rows with missing or infinite cells, with a warning, in place of refusing them.
        executor
            Where to run the fit, such as a Dask client.

        Warns
        -----
        TrustWarning
            If `fit.health.ok` is false.
        """
        from uqzoo.inference.settings import Settings
        from uqzoo.posterior.finding import fit_model, warn_if_unhealthy

        method = method or self.methods[0]
        check_choice("method", method, self.methods)
        settings = Settings.chosen(method, seed, draws, tune, chains, cores)
        data = self._checked(X, y, drop_missing)
        [fit] = executor_map(
            lambda rows: fit_model(self, self._prepared(rows), settings, progress), [data], executor
        )
        warn_if_unhealthy(fit)
        return fit

    def program(self, data: Data) -> "pm.Model":
        """The PyMC program, with one observed variable whose value is `data.y`.

        Data wrapped in `pm.Data` lets one compiled program serve every data set.
        """
        raise NotImplementedError

    def components(self, data: Data, draws: Draws, rows: Rows) -> Components:
        """The distribution of y at `rows`, for each of the `draws`."""
        raise NotImplementedError

    def prepare(self, data: Data) -> Mapping[str, Array]:
        """Check the model against the data, and learn what becomes the frozen `data.state`."""
        return {}

    def plan(self, data: Data) -> Plan:
        """How to sample."""
        return Plan()

    def loo_components(self, data: Data, draws: Draws, index: Array) -> Components:
        """For each draw, the distribution of the training rows `index` given all the others.

        A model that integrates out a latent function overrides this: its ordinary predictive at a
        training row has already seen that row.
        """
        return self.components(data, draws, data.take(index))

    def joint_draws(
        self, data: Data, draws: Draws, rows: Rows, size: int, rng: np.random.Generator
    ) -> Array:
        """Draws of the mean function, rows x `size`, or of probabilities, rows x `size` x classes.

        A model that integrates out a latent function overrides this.
        """
        return self.components(data, resample(draws, size, rng), rows).mean()

    def closed_form(self, data: Data) -> ClosedForm | None:
        """The exact posterior, if there is one."""
        return None

    def jackknife(self, data: Data, draws: Draws, rows: Rows) -> tuple[Array, Array] | None:
        """Leave-one-out point predictions in closed form, if there are any.

        Returns each training row's residual when it is left out, and the predictions at `rows`
        without it, as rows x training rows.
        """
        return None

    def nested_models(self) -> Mapping[str, "Model"]:
        """Simpler models to fit beside this one, simplest first."""
        return {}

    def split_epistemic(self, epistemic: Mapping[str, Array]) -> Mapping[str, Array]:
        """Extra decomposition terms, from the epistemic part of each nested fit and of `"full"`."""
        return {}

    def _checked(self, X: Any, y: Any, drop_missing: bool = False) -> Data:
        data = check_data(
            X,
            y,
            task=self.task,
            logged=self.transform == "log",
            noise_column=getattr(self, "noise_column", None),
            drop_missing=drop_missing,
        )
        if data.n_classes and "classification" not in self.tasks:
            raise InputError(
                f"The target {data.schema.target!r} holds classes, but {type(self).__name__} is "
                "for regression. Use Linear, GP, BNN or MLE."
            )
        return data

    def _prepared(self, data: Data) -> Data:
        from uqzoo.base.parallel import serial_blas

        with serial_blas():
            return replace(data, state=self.prepare(data))
