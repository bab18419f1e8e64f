"""The contract between a model and everything else."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np

from uqzoo.base.arrays import Array, Draws, resample
from uqzoo.base.errors import InputError, check_choice
from uqzoo.base.parallel import serial_blas
from uqzoo.contract import group_means
from uqzoo.contract.effect_terms import EffectTerms
from uqzoo.contract.plan import Plan
from uqzoo.contract.priors import Prior, Priors
from uqzoo.data.collinear import unmixing
from uqzoo.data.duplicates import find_duplicates, likely_origin
from uqzoo.data.frames import as_frame
from uqzoo.data.observation_model import ObservationModel, Transform
from uqzoo.data.rows import Data, Rows
from uqzoo.data.subsampling import fitted_rows
from uqzoo.data.training import MIN_ROWS, check_data
from uqzoo.predictive.families import Components

if TYPE_CHECKING:
    import pymc as pm

type Task = Literal["regression", "classification"]
type Method = Literal["nuts", "exact", "laplace", "advi", "optimise"]
type SamplerName = Literal["uqzoo", "pymc"]


class ClosedForm(Protocol):
    """A posterior, or an estimate's sampling distribution, that needs no Markov chain."""

    @property
    def log_evidence(self) -> float | None:
        """The log marginal likelihood of `data.y`, or None where there is no prior."""

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        """Independent draws of the program's variables."""

    def predictive(self, rows: Rows) -> tuple[Components, Array]:
        """Components and their shares, whose mixture is the predictive distribution."""


class TermInfo(NamedTuple):
    """One term of a function that is a sum.

    `columns` are the user's, with a time first, and what it varies by last. `period` is a season's
    length in steps.
    """

    kind: Literal["fixed", "smooth", "label", "group", "trend", "season", "ar"]
    columns: tuple[str, ...]
    period: float | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Spec:
    """What the lower layers ask of a model. `uqzoo.Model` describes the options.

    A model must supply `program`, from which `uqzoo.Model` reads its `components`. One that
    integrates out a latent function must write those, and `loo_components` and `joint_draws`.
    Every other method has a default that suits most models, and they are grouped below by who
    would override them.
    """

    priors: Mapping[str, Any] = field(default_factory=Priors)
    transform: Transform = None
    task: Task | None = None

    #: The kinds of target that the model takes.
    tasks: ClassVar[tuple[Task, ...]] = ("regression",)
    #: The values of `method` that the model takes. The first is the default.
    methods: ClassVar[tuple[Method, ...]] = ("nuts", "exact", "laplace", "advi")
    #: The values of `transform` that it takes. A root needs censoring at zero, as in `Observed`.
    transforms: ClassVar[tuple[Transform, ...]] = (None, "log")
    #: Whether a duplicate row counts again, as in classical estimates.
    counts_duplicates: ClassVar[bool] = False
    #: Whether the function can pass through every row. Duplicates would then collapse the noise.
    interpolates: ClassVar[bool] = True
    #: Whether joint draws of the function need all their rows at once.
    has_latent: ClassVar[bool] = False
    #: Whether `components` is told which levels are new. Otherwise they come as the average.
    sees_new_levels: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "priors", Priors(self.priors))
        check_choice("transform", self.transform, self.transforms)
        if self.task is not None:
            check_choice("task", self.task, self.tasks)

    def __repr__(self) -> str:
        shown = []
        for item in sorted(fields(self), key=lambda item: item.kw_only is True):
            default = item.default if item.default_factory is MISSING else item.default_factory()
            value = getattr(self, item.name)
            if value is not default and value != default:
                shown.append(f"{item.name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"

    # Required

    def program(self, data: Data) -> "pm.Model":
        """The PyMC program, with one observed variable whose value is `data.y`.

        Data wrapped in `pm.Data` lets one compiled program serve every data set.
        """
        raise NotImplementedError

    def components(self, data: Data, draws: Draws, rows: Rows) -> Components:
        """The distribution of y at `rows`, for each of the `draws`."""
        raise NotImplementedError

    # Learning from the rows, and sampling

    def prepare(self, data: Data) -> Mapping[str, Array]:
        """Check the model against the data, and learn what becomes the frozen `data.state`."""
        return {}

    def prepare_again(self, data: Data) -> Mapping[str, Array]:
        """`prepare` for a fold's rows, which come with the whole fit's state.

        A model overrides this to keep a form that its defaults no longer give, as in an old file.
        """
        return self.prepare(replace(data, state={}))

    def plan(self, data: Data) -> Plan:
        """How to sample."""
        return Plan()

    # Required of a model that integrates out a latent function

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
        return self.joint_components(data, draws, rows, size, rng).mean()

    # For a model that has a variable with one value for each row

    def loo_log_likelihood(self, data: Data, draws: Draws, index: Array) -> Array | None:
        """Rows x draws, with that variable integrated out. None leaves it to `loo_components`."""
        return None

    # How the table is read. `Observed` supplies the first two

    def observation(self) -> ObservationModel:
        """How y was recorded, and the scale on which it is modelled."""
        errors = getattr(self, "noise_column", None)
        named = {} if errors is None else {"error": errors}
        return ObservationModel(self.transform, row_columns=named)

    def roles(self) -> dict[str, Any]:
        """The columns that are `effects`, and those that are `places`."""
        return {}

    def check_table(self, columns: list[str], target: str | None) -> None:
        """Refuse a table by the names of its columns and of any named target, before it is read."""

    def restricted_inputs(self) -> set[str]:
        """Those beyond whose training range the model may have no value, as under a log."""
        return set()

    def unmixes(self) -> bool:
        """Whether `rows.z` should hold each nearly collinear input's residual on the others."""
        return False

    def has_prior_by_input(self) -> bool:
        """Whether the user has given a prior as an array, which may count on every input."""
        values = [
            value
            for prior in self.priors.values()
            for value in (dict(prior.parameters).values() if isinstance(prior, Prior) else [prior])
        ]
        return not all(isinstance(value, float) for value in values)

    def is_all_prior(self) -> bool:
        """Whether the user has given every prior of a closed form, so that no rows are needed."""
        return False

    def check(self, data: Data) -> None:
        """Refuse what `prepare` would. A model overrides this where that is costly."""
        self.prepare(data)

    def faults_at(self, data: Data, draws: Draws, rows: Rows) -> dict[str, Array]:
        """By a condition on y's parameters, the share of the draws that fail it at each row."""
        return {}

    # Joint draws, for a model whose noise also varies with them

    def joint_parts(
        self, data: Data, draws: Draws, rows: Rows, size: int, rng: np.random.Generator
    ) -> tuple[Components, Draws]:
        """The same, and the draws of the parameters that it is given."""
        chosen = resample(draws, size, rng)
        return self.components(data, chosen, rows), chosen

    def joint_components(
        self, data: Data, draws: Draws, rows: Rows, size: int, rng: np.random.Generator
    ) -> Components:
        """The distribution of y given each of those joint draws."""
        return self.joint_parts(data, draws, rows, size, rng)[0]

    def draws_rows_together(self) -> bool:
        """Whether the model `has_latent`, or draws its function in a way of its own."""
        return self.has_latent or type(self).joint_draws is not Spec.joint_draws

    # For a program that integrates out some of its coefficients

    def conditional_draws(self, data: Data, draws: Draws, rng: np.random.Generator) -> Draws:
        """One draw of those that `Plan.integrated` names, given each of the `draws` of the rest."""
        return {}

    # For a function that is a sum of terms which a person can read

    def terms(self, data: Data) -> dict[str, TermInfo]:
        """By name. Those of the kind `"group"` are in the order of the effects."""
        return {}

    def term_values(
        self, data: Data, draws: Draws, rows: Rows, rng: np.random.Generator
    ) -> dict[str, Array]:
        """For the intercept and each term but the groups: rows x draws, and any later classes."""
        return {}

    def without_future(self, data: Data) -> Data | None:
        """The rows with a state under which nothing new happens after them, if anything would."""
        return None

    # Random effects: their slopes, and those that are integrated out, as in a GP

    def effect_terms(self, data: Data) -> EffectTerms:
        """What varies by group."""
        return EffectTerms.intercepts(data.schema)

    def takes_group_means(self) -> bool:
        """Whether effects that go with the inputs get the terms of `group_means`."""
        return True

    def integrates_effects(self, data: Data) -> bool:
        """Whether `components` holds the known levels' effects, and no draws of them are made."""
        return False

    def effect_draws(self, data: Data, draws: Draws) -> Array:
        """Draws x the levels of all `effect_terms`, and then any classes."""
        means = group_means.GroupMeans.read(data.state)
        if means is None:
            return draws["effect"]
        terms = self.effect_terms(data)
        by_effect = np.split(means.design, means.firsts[1:])
        design = [
            by_effect[k] * ~slope for k, slope in zip(terms.owners, terms.is_slope, strict=True)
        ]
        return draws["effect"] + draws["effect_slope"] @ np.vstack(design).T

    # Closed forms that spare sampling or refits

    def closed_form(self, data: Data) -> ClosedForm | None:
        """The exact posterior, if there is one."""
        return None

    def jackknife(self, data: Data, draws: Draws, rows: Rows) -> tuple[Array, Array] | None:
        """Leave-one-out point predictions in closed form, if there are any.

        Returns each training row's residual when it is left out, and the predictions at `rows`
        without it, as rows x training rows.
        """
        return None

    # Ensembles of other models' predictions, as the BNE

    def member_columns(self, data: Data) -> list[str]:
        """The inputs that the model takes for other models' predictions of y."""
        return []

    def nested_models(self) -> Mapping[str, Self]:
        """Simpler models to fit beside this one, simplest first."""
        return {}

    def split_epistemic(self, epistemic: Mapping[str, Array]) -> Mapping[str, Array]:
        """Extra decomposition terms, from the epistemic part of each nested fit and of `"full"`."""
        return {}


def checked(
    model: Spec,
    X: Any,
    y: Any,
    drop_missing: bool = False,
    count_copies: bool = False,
    fill_missing: bool = False,
) -> Data:
    """A training table, checked and encoded as the model asks."""
    target = getattr(y, "name", None)
    model.check_table(list(as_frame(X)[0].columns), None if target is None else str(target))
    data = check_data(
        X,
        y,
        task=model.task,
        observation=model.observation(),
        drop_missing=drop_missing,
        fill_missing=fill_missing,
        keep_constants=model.has_prior_by_input(),
        any_rows=model.is_all_prior() and not fill_missing,
        **model.roles(),
    )
    if data.n_classes and "classification" not in model.tasks:
        raise InputError(
            f"The target {data.schema.target!r} holds classes, but {type(model).__name__} is "
            "for regression. Use Linear, GP, BNN or MLE."
        )
    unmix = unmixing(data) if model.unmixes() else None
    if unmix is not None:
        data = replace(data, z=data.z @ unmix, schema=replace(data.schema, unmix=unmix))
    return data if count_copies else with_duplicates(model, data)


def with_duplicates(model: Spec, data: Data) -> Data:
    """The rows with their duplicates marked. Those that may be real count, if that is safe."""
    original = find_duplicates(data)
    if original is None:
        return data
    origin = "entered again" if model.interpolates else likely_origin(data, original)
    if origin == "coincidence":
        return data
    schema = replace(data.schema, resampled=origin == "resampled")
    return replace(data, original=original, schema=schema)


def counts_duplicates(model: Spec, data: Data) -> bool:
    """Whether the table's duplicates count in this model's likelihood."""
    return model.counts_duplicates or data.schema.resampled


def limited(model: Spec, data: Data, max_rows: int | None) -> Data:
    """The table, with the rows marked that the model is to see if it may not see them all."""
    if max_rows is None:
        return data
    least = max(MIN_ROWS, 2 * data.n_classes)
    if not isinstance(max_rows, Integral) or int(max_rows) < least:
        raise InputError(f"max_rows must be a whole number of {least} or more, not {max_rows!r}.")
    kept = fitted_rows(data, max_rows, counts_duplicates(model, data))
    return replace(data, kept=kept if len(kept) < len(data) else None)


def seen(model: Spec, data: Data) -> Data:
    """The rows that the model is fitted to."""
    rows = data if data.kept is None else data.with_copies(data.kept)
    return rows if counts_duplicates(model, rows) else rows.distinct()


def prepared(model: Spec, data: Data) -> Data:
    """The rows with the state that the model learns from them."""
    with serial_blas():
        rows = seen(model, data)
        return replace(data, state={**model.prepare(rows), **_group_means(model, rows)})


def prepared_again(model: Spec, rows: Data) -> Data:
    """The same for a fold's rows, which come with the whole fit's state."""
    with serial_blas():
        own = model.prepare_again(replace(rows, state=group_means.without(rows.state)))
        return replace(rows, state={**own, **_group_means(model, rows)})


def _group_means(model: Spec, rows: Data) -> dict[str, Array]:
    return group_means.learn(rows) if model.takes_group_means() else {}
