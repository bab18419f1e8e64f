"""A model average: weighted posteriors that predict together. A single fit is one of one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, listed
from uqzoo.base.parallel import Executor
from uqzoo.base.progress import Progress
from uqzoo.contract.spec import TermInfo
from uqzoo.data.frames import as_frame
from uqzoo.data.grouping import AVERAGE
from uqzoo.data.rows import Data, Rows
from uqzoo.data.support import Support, common
from uqzoo.data.unpacking import unpacked
from uqzoo.findings import Finding, cross_validation, messages
from uqzoo.posterior import new_levels, random_effects
from uqzoo.posterior.merged_data import merged
from uqzoo.posterior.posterior import Posterior
from uqzoo.posterior.thinning import sketch
from uqzoo.posterior.total_errors import TotalErrors, total_errors
from uqzoo.predictive.chunked import Chunked, Recipe, assemble
from uqzoo.predictive.combined import Blended, BlendedClasses
from uqzoo.predictive.distribution import Predictive, label_array, on_support
from uqzoo.predictive.mixture import Parts

type Measure = Literal["variance", "entropy"]


class _Member(NamedTuple):
    """A member, new rows as it encodes them, and the codes of any new levels of text inputs."""

    fit: Posterior
    rows: Rows
    new: Array | None


type Encoded = list[_Member]


@dataclass(frozen=True, eq=False)
class ModelAverage:
    """Posteriors by name, and their `weights`. `weighting` is empty unless this is a blend."""

    posteriors: Mapping[str, Posterior]
    weights: Sequence[float] = (1.0,)
    weighting: str = ""
    #: The training rows of the blend whose refits these are. Their own rows may differ.
    whole: Data | None = None
    #: For bagged weights, the posteriors among which they were chosen. Some may have got none.
    contenders: Sequence[str] = ()
    #: Costly results, kept once they are computed. They are not saved.
    memory: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def members(self) -> dict[str, Posterior]:
        """Those that have any weight."""
        pairs = zip(self.posteriors.items(), self.weights, strict=True)
        return dict(item for item, weight in pairs if weight > 0)

    @property
    def shares(self) -> Array:
        """The members' weights."""
        return np.array([weight for weight in self.weights if weight > 0])

    @property
    def only(self) -> Posterior | None:
        """The posterior of a single fit."""
        return None if self.weighting else next(iter(self.members.values()))

    @cached_property
    def data(self) -> Data:
        """The training rows."""
        if self.whole is not None:
            return self.whole
        logged = any(member.data.schema.logged for member in self.members.values())
        return self.only.table if self.only else merged(self.posteriors, logged, self.support)

    @property
    def tables(self) -> list[Data]:
        """Each member's own."""
        return [member.table for member in self.members.values()]

    @cached_property
    def support(self) -> Support:
        """The values that y can take, which are the same for all members."""
        return common(posterior.data.schema.support for posterior in self.posteriors.values())

    @property
    def X(self) -> pd.DataFrame:
        """The training inputs."""
        return self.data.schema.decode(self.data)

    @property
    def groupings(self) -> dict[str, tuple[str, ...]]:
        """The columns of each of the members' effects."""
        return {each.name: each.columns for data in self.tables for each in data.schema.effects}

    @property
    def X_with_groups(self) -> pd.DataFrame:
        """`X`, and a column that numbers the levels of each nested effect, such as `g:h`."""
        X = self.X
        for name, columns in self.groupings.items():
            if len(columns) > 1:
                X[name] = X.groupby(list(columns), dropna=False).ngroup()
        return X

    @property
    def y(self) -> pd.Series:
        """The training target."""
        observed = self.data.observed
        schema = self.data.schema
        values = label_array(schema.classes)[observed] if schema.classes else observed
        return pd.Series(values, name=schema.target, copy=True)

    @property
    def measure(self) -> Measure:
        """Variance, unless there are classes, or members on different scales."""
        scales = {member.data.schema.logged for member in self.members.values()}
        return "entropy" if self.data.n_classes or len(scales) > 1 else "variance"

    @property
    def sampling_findings(self) -> tuple[Finding, ...]:
        """Those of every member."""
        return self.gathered([member.sampling_findings for member in self.members.values()])

    @property
    def sampling_problems(self) -> tuple[str, ...]:
        """The same, in words."""
        return messages(self.sampling_findings)

    @property
    def optimism(self) -> tuple[Finding, ...]:
        """What to bear in mind about a cross-validated score."""
        if self.weighting in ("given", "bagged") or len(self.posteriors) == 1:
            return ()
        return (cross_validation.blend_optimism(),)

    def gathered(self, by_member: Sequence[Sequence[Finding]]) -> tuple[Finding, ...]:
        """Findings about each member, which in a blend say whose they are."""
        return tuple(
            finding if self.only else replace(finding, model=name)
            for name, findings in zip(self.members, by_member, strict=True)
            for finding in findings
        )

    def with_members(self, members: Sequence[Posterior]) -> "ModelAverage":
        """The like of this, made of other posteriors."""
        named = dict(zip(self.members, members, strict=True))
        return ModelAverage(named, self.shares.tolist(), self.weighting)

    def sketch(self) -> "ModelAverage":
        """The same with fewer draws, wherever each is costly and adds little."""
        return self.with_members([sketch(member) for member in self.members.values()])

    @property
    def ensemble(self) -> list[str]:
        """The columns that hold other models' predictions."""
        each = (member.model.member_columns(member.data) for member in self.members.values())
        return list(dict.fromkeys(name for names in each for name in names))

    @property
    def time_terms(self) -> dict[str, TermInfo]:
        """The members' trends, seasons and autoregressions."""
        return {n: term for each in self.members.values() for n, term in each.time_terms.items()}

    @property
    def has_only_time(self) -> bool:
        """Whether its one input is the time of its terms in time."""
        times = {term.columns[0] for term in self.time_terms.values()}
        return len(times) == 1 and times == set(self.data.schema.names)

    def without_future(self) -> "ModelAverage":
        """The same, if nothing new were to happen after the training rows."""
        if not self.time_terms:
            return self
        still = {name: member.without_future() for name, member in self.posteriors.items()}
        return replace(self, posteriors=still)

    def frame(self, X: Any) -> pd.DataFrame:
        """New inputs as a table with the training columns' names."""
        for posterior in self.posteriors.values():
            X = unpacked(X, posterior.data.schema.columns)
        frame, named = as_frame(X)
        schema = self.data.schema
        names = schema.names
        if named and (schema.named or all(name in frame for name in names)):
            return frame
        each = [posterior.data.schema.names for posterior in self.posteriors.values()]
        if names not in each or any(own != [n for n in names if n in own] for own in each):
            raise InputError(
                "The members have different columns, or have them in different orders, so these "
                f"cannot be matched by position. Give a DataFrame with the columns {listed(names)}."
            )
        return schema.decode(schema.encode(X))

    def _encoded(self, X: Any, average: bool = False) -> Encoded:
        """Each member with its rows. If `average`, new levels have the population's mean effect."""
        table = X if self.only else self.frame(X)
        found = []
        for member in self.members.values():
            rows = member.data.schema.encode(table)
            new = random_effects.is_new(member.data, rows.levels) & average
            rows = replace(rows, levels=np.where(new, AVERAGE, rows.levels))
            found.append(_Member(member, rows, new_levels.codes_of(member.data.schema, table)))
        return found

    def predict(
        self,
        X: Any,
        noise: bool = True,
        executor: Executor | None = None,
        progress: bool = False,
        average: bool = False,
    ) -> Predictive:
        """The distribution of y at each row of `X` or, without `noise`, that of its mean."""
        encoded = self._encoded(X, average)
        mixed = self.mix([m.predictive(rows, noise, self.support) for m, rows, _ in encoded], noise)
        mixed = replace(
            mixed,
            together=partial(self._rvs if noise else self._functions, encoded),
            check_total=self.check_total if noise else None,
        )
        shown = Progress(type(self.only.model).__name__ if self.only else "Blend", progress)
        return replace(mixed, chunked=replace(mixed.chunked, executor=executor, progress=shown))

    def mix(
        self, parts: Sequence[Predictive], noise: bool = True, by_row: Array | None = None
    ) -> Predictive:
        """The mixture of predictions for the same rows: by the members' shares, or `by_row`."""
        if self.only:
            return parts[0]
        classes = parts[0].classes
        logged = {part.logged for part in parts}
        support = self.support if noise else Support()
        parts = [on_support(p, support) for p in parts]
        blended = BlendedClasses if classes else Blended

        def recipe(index: Array) -> Recipe:
            shares = self.shares if by_row is None else by_row[index]
            kind = partial(blended, shares=shares, smooth=noise, support=support)
            return partial(assemble, kind, [part.chunked.recipe(index) for part in parts])

        size = int(1 / sum(1 / max(part.chunked.size, 1) for part in parts))
        chunked = Chunked(recipe, len(parts[0]), size)
        return Predictive(
            chunked, classes, any(logged), len(logged) > 1, support, parts[0].censored
        )

    def parts(self, X: Any, predictive: Predictive, measure: Measure) -> Parts:
        """The parts of the uncertainty of `predictive`, which is at `X`, with any nested terms."""

        def split(whole: Predictive) -> Parts:
            on_log = whole.logged and measure == "variance"
            return (whole.log_scale() if on_log else whole).chunked.parts(measure)

        def at_average(fit: ModelAverage) -> Parts:
            how = predictive.chunked
            return split(fit.predict(X, True, how.executor, how.progress.enabled, average=True))

        pooled = any(member.data.schema.effects for member in self.members.values())
        whole = split(predictive)
        parts = at_average(self) if pooled and self.in_new_groups(X).any() else whole
        if self.only is not None:
            nested = {
                n: at_average(ModelAverage({n: part})) for n, part in self.only.simpler.items()
            }
            epistemic = {name: own["epistemic"] for name, own in {**nested, "full": parts}.items()}
            parts = {**parts, **self.only.model.split_epistemic(epistemic)}
        added = {"new_groups": whole["epistemic"] - parts["epistemic"]} if pooled else {}
        if self.time_terms:
            known = at_average(self.without_future())
            added["future_change"] = np.maximum(parts["epistemic"] - known["epistemic"], 0)
        own = {
            name: whole[name] for name in whole.keys() & {"aleatoric", "epistemic", "near_ceiling"}
        }
        return {**parts, **own, **added}

    def outside(self, X: Any) -> Array:
        """Which rows any member finds outside its training data."""
        return np.asarray(np.any([m.outside(rows) for m, rows, _ in self._encoded(X)], 0))

    def in_new_groups(self, X: Any) -> Array:
        """Which rows have a level of an effect that training did not have."""
        each = [
            random_effects.is_new(m.data, rows.levels).any(axis=1)
            for m, rows, _ in self._encoded(X)
        ]
        return np.asarray(np.any(each, axis=0))

    def new_labels(self, X: Any) -> dict[str, Array]:
        """By effect or text input, which rows have a level that training did not have."""
        found: dict[str, Array] = {}
        for member, rows, new in self._encoded(X):
            schema = member.data.schema
            flags = random_effects.is_new(member.data, rows.levels)
            found |= {each.name: flags[:, k] for k, each in enumerate(schema.effects)}
            if new is not None:
                found |= {each.name: new[:, k] != 0 for k, each in enumerate(schema.columns)}
        return {name: flags for name, flags in found.items() if flags.any()}

    @cached_property
    def _total_errors(self) -> TotalErrors:
        return total_errors(list(self.members.values()), self.shares, self.data)

    def check_total(self, rows: int) -> None:
        """Refuse to sum y over this many rows, if held-out rows show that it would be wrong."""
        self._total_errors.refuse_total(rows, self.data)

    def function_draws(self, X: Any, size: int, seed: int | None) -> Array:
        """Joint draws of the function, from each member by its share."""
        return self._functions(self._encoded(X), size, seed)

    def drawn_by(self, draw: Callable[..., Array], X: Any, size: int, seed: int) -> Array:
        """The same from `draw`, which takes the arguments of `Posterior.function_draws`."""
        return self._by_share(draw, self._encoded(X), size, seed)

    def joint_rvs(self, X: Any, size: int, seed: int, piece: int) -> Array:
        """Joint draws of y. The `piece`s of one `seed` share their parameters, but no noise."""
        return self._rvs(self._encoded(X), size, seed, piece)

    def _functions(self, encoded: Encoded, size: int, seed: int | None) -> Array:
        support = None if self.only else self.support
        return self._by_share(
            partial(Posterior.function_draws, support=support), encoded, size, seed
        )

    def _rvs(self, encoded: Encoded, size: int, seed: int | None, piece: int = 0) -> Array:
        noise = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[piece]))
        values = self._by_share(partial(Posterior.joint_rvs, noise=noise), encoded, size, seed)
        return values if self.data.n_classes else self.support.record(values)

    def _by_share(
        self, draw: Callable[..., Array], encoded: Encoded, size: int, seed: int | None
    ) -> Array:
        rng = np.random.default_rng(seed)
        if self.only:
            [(member, rows, new)] = encoded
            return draw(member, rows, size, rng, new=new)
        counts = rng.multinomial(size, self.shares)
        pieces = [
            draw(member, rows, count, np.random.default_rng(int(rng.integers(2**31))), new=new)
            for (member, rows, new), count in zip(encoded, counts, strict=True)
            if count
        ]
        return rng.permutation(np.concatenate(pieces))
