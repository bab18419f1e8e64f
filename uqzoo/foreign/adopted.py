"""The specification of a model that a user wrote in PyMC."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from pymc.distributions.distribution import PartialObservedRV
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.type import TensorType

from uqzoo.base.arrays import Array, Draws, chunks, count, resample
from uqzoo.base.errors import InputError, did_you_mean, joined, listed
from uqzoo.contract.plan import Plan
from uqzoo.contract.spec import Spec
from uqzoo.data.rows import Data, Rows
from uqzoo.data.training import MIN_ROWS
from uqzoo.families.shared.recording import RoundedRV, WeightedRV
from uqzoo.foreign.evaluation import applied, depends_on
from uqzoo.foreign.inputs import Containers, Inputs, table_of
from uqzoo.foreign.joint import Joint
from uqzoo.foreign.laws import Listed
from uqzoo.foreign.reading import Reading
from uqzoo.foreign.refit_program import program_for
from uqzoo.foreign.scored_laws import Scored
from uqzoo.foreign.snapshot import snapshot
from uqzoo.predictive.families import Categorical, Components, log_terms

#: In `Data.state`, this precedes the name of a variable whose draws start the chains of refits.
START = "start of "
#: A variable with a value for each row is shown in summaries up to this many rows.
_FEW_ROWS = 50
#: A deterministic with more elements than this is not kept.
_MOST_ELEMENTS = 2000
_WITHOUT_ROWS = (
    "uqzoo.bridge_evidence(model, idata) still gives its evidence, and a trace with a "
    "log_likelihood can be compared as it is."
)


@dataclass(frozen=True, kw_only=True, repr=False)
class PyMC(Spec):
    """A private copy of a user's model, and how to read it. `uqzoo.from_pymc` makes one.

    Attributes
    ----------
    observed
        The name of the variable that is y.
    classes
        For a Bernoulli or categorical y, the label of each of its values.
    """

    observed: str
    reading: Reading
    inputs: Inputs
    classes: tuple[Any, ...] = ()
    #: Variables that the model's author never sees, each with the deterministic that they do.
    hidden: Mapping[str, str] = field(default_factory=dict, hash=False)

    counts_duplicates = True
    tasks = ("regression", "classification")
    methods = ("nuts",)

    @classmethod
    def of(cls, model: Any, observed: str | None = None) -> Self:
        """From a `pm.Model`, which is left as it is."""
        reading = read(snapshot(model), observed)
        classes = tuple(range(reading.n_classes))
        return cls(
            observed=reading.name, reading=reading, inputs=Containers(reading), classes=classes
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.observed} ~ {self.reading.family})"

    @property
    def joint(self) -> Joint:
        """The model's density."""
        return self.reading.joint

    @cached_property
    def _values(self) -> Array:
        """PyMC's value for each class, where classes are sorted as the zoo sorts them."""
        keys = [(isinstance(label, str), label) for label in self.classes]
        return np.array(sorted(range(len(keys)), key=keys.__getitem__), int)

    def table(self) -> Data:
        """The rows that the model holds."""
        classes = [self.classes[value] for value in self._values]
        return table_of(self.reading, self.inputs, classes, np.argsort(self._values))

    def program(self, data: Data) -> Any:
        y = self._values[data.observed] if self.classes else data.observed
        arrays = self.inputs.arrays(data.schema, data)
        dropped = [v for v in self.joint.model.deterministics if v not in self.deterministics]
        return program_for(self.reading, arrays, y, data.censored, dropped)

    def components(self, data: Data, draws: Draws, rows: Rows) -> Components:
        arrays = self.inputs.arrays(data.schema, rows)
        return self.sorted(self.reading.components(draws, arrays, len(rows)))

    def faults_at(self, data: Data, draws: Draws, rows: Rows) -> dict[str, Array]:
        return self.reading.faults(draws, self.inputs.arrays(data.schema, rows), len(rows))

    def joint_parts(
        self, data: Data, draws: Draws, rows: Rows, size: int, rng: np.random.Generator
    ) -> tuple[Components, Draws]:
        chosen = resample(draws, size, rng)
        arrays = self.inputs.arrays(data.schema, rows)
        return self.sorted(self.reading.components(chosen, arrays, len(rows), rng)), chosen

    def sorted(self, parts: Components) -> Components:
        """The reading's components, with any classes in the table's order."""
        return (
            Categorical(parts.log_p[..., self._values]) if isinstance(parts, Categorical) else parts
        )

    def loo_log_likelihood(self, data: Data, draws: Draws, index: Array) -> Array | None:
        if not self.reading.can_integrate:
            return None

        def integrated(rows: Data) -> Array:
            return self.reading.integrated(
                draws,
                self.inputs.arrays(data.schema, rows),
                len(rows),
                lambda parts: log_terms(self.sorted(parts), rows),
            )

        blocks = chunks(len(index), 100_000 // count(draws))
        return np.concatenate([integrated(data.take(index[some])) for some in blocks])

    def prepare_again(self, data: Data) -> Mapping[str, Array]:
        return data.state

    @cached_property
    def deterministics(self) -> list[Any]:
        """Those that a fit keeps: functions of the parameters, but not of the rows' inputs."""
        joint = self.joint
        sources = [leaf.source for leaf in self.reading.inputs]
        kept = []
        every = joint.model.deterministics
        for variable, graph in zip(every, joint.plain(every), strict=True):
            values = joint.values[graph]
            reads_rows = bool(self.reading.tie) or depends_on([graph], sources)
            is_by_row = reads_rows and len(self.reading.y) in values.shape
            if joint.values.varies(graph) and not is_by_row and values.size <= _MOST_ELEMENTS:
                kept.append(variable)
        return kept

    def plan(self, data: Data) -> Plan:
        latents = [latent.rv for latent in self.reading.latents]
        starts = {name.removeprefix(START): values for name, values in data.state.items()}
        nuisance = [*self.hidden, *(name for name in self.joint.symbols if "_hsgp_coeffs" in name)]
        if len(self.reading.y) > _FEW_ROWS:
            nuisance += [
                v.name for v in (*latents, *self.deterministics) if depends_on([v], latents)
            ]
        parts = self.reading.law.parts if self.reading.law else []
        return Plan(
            tune=500,
            target_accept=0.9,
            geometry="given",
            starts=[
                dict(zip(starts, each, strict=True)) for each in zip(*starts.values(), strict=True)
            ]
            or [{}],
            nuisance=nuisance,
            pooled=self._pooled,
            predictive_draws=300 if any(isinstance(law, Scored) for law in parts) else 1000,
            needs_folds=self._why_folds(),
            notes=[*self.inputs.notes, *self._notes()],
        )

    @cached_property
    def _pooled(self) -> list[str]:
        """The variables whose prior's scale is another variable, in the centred form or not."""
        model = self.joint.model
        free = set(model.free_RVs)

        def parents(variables: Sequence[Any]) -> set[Any]:
            return free.intersection(ancestors(variables, blockers=free))

        found = {rv for rv in free if parents(rv.owner.op.dist_params(rv.owner) or [])}
        standard = set(filter(self._is_standard_normal, free - found))
        for node in toposort(model.basic_RVs):
            op = getattr(node.op, "scalar_op", getattr(node.op, "core_op", node.op))
            if standard and type(op).__name__ in ("Mul", "Dot"):
                each = [parents([factor]) for factor in node.inputs]
                alone = {rv for own in each if len(own) == 1 for rv in own & standard}
                found |= alone if len(set().union(*each)) > 1 else set()
        return [rv.name for rv in model.free_RVs if rv in found]

    def _is_standard_normal(self, rv: Any) -> bool:
        values = self.joint.values
        if type(rv.owner.op).__name__ != "NormalRV" or values[self.joint.symbols[rv.name]].size < 2:
            return False
        mu, sigma = (values[each] for each in self.joint.plain(rv.owner.op.dist_params(rv.owner)))
        return bool(np.all(mu == 0) and np.all(sigma == 1))

    def _why_folds(self) -> str:
        reading = self.reading
        if reading.latents and not reading.can_integrate:
            return (
                f"Each row has its own {joined([repr(each.rv.name) for each in reading.latents])}"
            )
        for leaf in reading.inputs:
            if leaf.indexed and self.joint.values.varies(leaf.indexed[0]):
                sizes = np.unique(leaf.values, return_counts=True)[1]
                if 2 * (sizes == 1).sum() > len(leaf.values):
                    return "Most rows have an effect of their own"
        if reading.tie:
            for name, symbol in self.joint.symbols.items():
                if self.joint.values[symbol].size >= len(reading.y) - 1:
                    return f"Each row has its own {name!r}"
        return ""

    def _notes(self) -> Iterator[str]:
        reading = self.reading
        model = self.joint.model
        if reading.latents:
            names = joined([repr(latent.rv.name) for latent in reading.latents])
            yield (
                f"Each row has its own {names}. A predicted or held-out row gets a new one from "
                "the prior, and that counts as epistemic."
            )
        sources = [leaf.source for leaf in reading.inputs]
        read = [v for v in model.data_vars if depends_on(reading.slots, [v]) and v not in sources]
        if read and not reading.tie:
            yield f"New rows do not change {listed(v.name for v in read)}, which stays as it was."
        if any("_hsgp_coeffs" in name for name in self.joint.symbols):
            yield "Near and beyond its boundary, an HSGP's doubt shrinks and its function repeats."
        if reading.censored.any():
            yield f"Predictions are of {self.observed!r} before any censoring."
        if others := [rv.name for rv in model.observed_RVs if rv is not reading.rv]:
            yield f"Only {self.observed!r} is held out. Every fit sees all of {listed(others)}."
        if model.potentials:
            yield (
                f"The potential {listed(each.name for each in model.potentials)} counts as part "
                "of the prior. It is never held out, and no prediction includes it."
            )

    @cached_property
    def without_draws(self) -> list[str]:
        """The free variables from whose prior PyMC cannot draw."""
        found = []
        for rv in self.joint.model.free_RVs:
            try:
                applied(rv.owner, [self.joint.values[v] for v in self.joint.plain(rv.owner.inputs)])
            except NotImplementedError:
                found.append(rv.name)
        return found

    @property
    def has_twin_components(self) -> bool:
        """Whether y is a mixture in which two components are of one family."""
        parts = self.reading.law.parts if self.reading.law else []
        names = [law.name for law in parts if isinstance(law, Listed | Scored)]
        return len(set(names)) < len(names)


def read(model: Any, observed: str | None, as_classes: bool = True) -> Reading:
    """The reading of a model, if that has rows which can be scored one by one."""
    rv = _observed_variable(model, observed)
    if not all(isinstance(each.type, TensorType) for each in model.basic_RVs):
        raise InputError(
            "The model is written with pymc.dims, which uqzoo cannot read. Write it with PyMC's "
            "ordinary distributions, and their dims=."
        )
    if isinstance(rv.owner.op, RoundedRV | WeightedRV):  # their logp is no density of one row
        raise InputError(
            f"{rv.name!r} has rounded or weighted rows, which come back only from a program that "
            "is as `build` returned it. Make the change through the model's priors=, or leave out "
            f"resolution and weight_column. {_WITHOUT_ROWS}"
        )
    if getattr(rv.owner.op, "ndim_supp", None) != 0 and not _is_custom(rv):
        raise InputError(
            f"{rv.name!r} is one joint observation, or has a vector for each row, and uqzoo scores "
            "one number at a time. Observe it through a univariate distribution: for a GP, use "
            f"pm.gp.HSGP or pm.gp.Latent. {_WITHOUT_ROWS}"
        )
    joint = Joint(model)
    given = model.rvs_to_values[rv]
    if joint.values[given].size < MIN_ROWS:
        raise InputError(f"{rv.name!r} has fewer than {MIN_ROWS} rows. {_WITHOUT_ROWS}")
    containers = [each for each in model.data_vars if depends_on([given], [each])]
    for each in (*model.potentials, *model.basic_RVs):
        is_leaking = each in model.potentials and depends_on([each], containers)
        if each is not rv and (is_leaking or depends_on([each], [rv])):
            raise InputError(
                f"{each.name!r} reads the values of {rv.name!r}, so no row of that can be held "
                f"out. Put all that concerns a row in its own distribution. {_WITHOUT_ROWS}"
            )
    is_imputed = rv.name.removesuffix("_observed") + "_unobserved" in model.named_vars
    tie = "PyMC imputes some of its y" if is_imputed else ""
    try:
        return Reading(joint, rv.name, as_classes, tie)
    except InputError:
        raise
    except (ValueError, IndexError) as error:
        raise InputError(
            f"{rv.name!r} cannot be evaluated at the model's data: {str(error).strip()}. If "
            "pm.set_data has changed some of them, set them back to those that it was sampled with."
        ) from error


def _is_custom(rv: Any) -> bool:
    """Whether it is a `pm.CustomDist` or `pm.Truncated` that does not say what a value is."""
    op = rv.owner.op
    return getattr(op, "ndim_supp", 0) is None and not isinstance(op, PartialObservedRV)


def _observed_variable(model: Any, name: str | None) -> Any:
    names = [rv.name for rv in model.observed_RVs]
    if not names:
        raise InputError(
            "The model has no observed variable. Write its likelihood as a distribution with "
            f"observed=, such as pm.CustomDist, in place of a pm.Potential. {_WITHOUT_ROWS}"
        )
    if not model.free_RVs:
        raise InputError("The model has no free variable, and so no posterior. Give it priors.")
    if name is None and len(names) > 1:
        raise InputError(
            f"The model observes {listed(names)}. Name one to predict, as observed={names[0]!r}."
        )
    name = names[0] if name is None else f"{name}_observed" if f"{name}_observed" in names else name
    if name not in names:
        raise InputError(f"The model does not observe {name!r}. {did_you_mean(name, names)}")
    return model[name]
