"""Posteriors that predict together, each with a share. A single fit is a committee of one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, listed
from uqzoo.base.parallel import Executor
from uqzoo.base.progress import Progress
from uqzoo.data.columns import as_frame
from uqzoo.data.gauge import Gauge, common
from uqzoo.data.rows import Data
from uqzoo.data.training import with_target_scale
from uqzoo.posterior.single import Posterior
from uqzoo.predictive.chunked import Chunked, assemble
from uqzoo.predictive.combined import Blended, BlendedClasses
from uqzoo.predictive.mixture import Parts
from uqzoo.predictive.public import Predictive, label_array, on_gauge

type Measure = Literal["variance", "entropy"]


@dataclass(frozen=True, eq=False)
class Committee:
    """Posteriors by name, and their `weights`. `weighting` is empty unless this is a blend."""

    posteriors: Mapping[str, Posterior]
    weights: Sequence[float] = (1.0,)
    weighting: str = ""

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
        logged = any(member.data.schema.logged for member in self.members.values())
        return self.only.table if self.only else _merged(self.posteriors, logged, self.gauge)

    @cached_property
    def gauge(self) -> Gauge:
        """The values that y can take, which are the same for all members."""
        return common(posterior.data.schema.gauge for posterior in self.posteriors.values())

    @property
    def X(self) -> pd.DataFrame:
        """The training inputs."""
        return self.data.schema.decode(self.data)

    @property
    def y(self) -> pd.Series:
        """The training target."""
        observed, schema = self.data.observed, self.data.schema
        values = label_array(schema.classes)[observed] if schema.classes else observed
        return pd.Series(values, name=schema.target, copy=True)

    @property
    def measure(self) -> Measure:
        """Variance, unless there are classes, or members on different scales."""
        scales = {member.data.schema.logged for member in self.members.values()}
        return "entropy" if self.data.n_classes or len(scales) > 1 else "variance"

    @property
    def sampling_problems(self) -> tuple[str, ...]:
        """Those of every member."""
        return self.gathered([member.sampling_problems for member in self.members.values()])

    @property
    def optimism(self) -> tuple[str, ...]:
        """What to bear in mind about a cross-validated score."""
        if self.weighting == "given" or len(self.posteriors) == 1:
            return ()
        return (
            "The blend's weights were fitted to the rows that it is scored on, so its "
            "cross-validated score is slightly optimistic.",
        )

    def gathered(self, each: Sequence[Sequence[str]]) -> tuple[str, ...]:
        """Sentences about each member, which in a blend say whose they are."""
        pairs = zip(self.members, each, strict=True)
        return tuple(f"In {n!r}: " * (not self.only) + line for n, some in pairs for line in some)

    def with_members(self, members: Sequence[Posterior]) -> "Committee":
        """The like of this, made of other posteriors."""
        named = dict(zip(self.members, members, strict=True))
        return Committee(named, self.shares.tolist(), self.weighting)

    def frame(self, X: Any) -> pd.DataFrame:
        """New inputs as a table with the training columns' names."""
        (frame, named), schema = as_frame(X), self.data.schema
        names = [column.name for column in schema.columns]
        if named and (schema.named or all(name in frame for name in names)):
            return frame
        each = [[column.name for column in p.data.schema.columns] for p in self.posteriors.values()]
        if names not in each or any(own != [n for n in names if n in own] for own in each):
            raise InputError(
                "The members have different columns, or have them in different orders, so these "
                f"cannot be matched by position. Give a DataFrame with the columns {listed(names)}."
            )
        return schema.decode(schema.encode(X))

    def _encoded(self, X: Any) -> list[tuple[Posterior, Any]]:
        table = X if self.only else self.frame(X)
        return [(member, member.data.schema.encode(table)) for member in self.members.values()]

    def predict(
        self, X: Any, noise: bool = True, executor: Executor | None = None, progress: bool = False
    ) -> Predictive:
        """The distribution of y at each row of `X` or, without `noise`, that of its mean."""
        mixed = self.mix(
            [m.predictive(rows, noise, self.gauge) for m, rows in self._encoded(X)], noise
        )
        shown = Progress(type(self.only.model).__name__ if self.only else "Blend", progress)
        return replace(mixed, chunked=replace(mixed.chunked, executor=executor, progress=shown))

    def mix(self, parts: Sequence[Predictive], noise: bool = True) -> Predictive:
        """The mixture of the members' predictions for the same rows."""
        if self.only:
            return parts[0]
        classes, logged = parts[0].classes, {part.logged for part in parts}
        gauge = self.gauge if noise else Gauge()
        parts, blended = [on_gauge(p, gauge) for p in parts], BlendedClasses if classes else Blended
        kind = partial(blended, shares=self.shares, smooth=noise, gauge=gauge)
        chunked = Chunked(
            lambda index: partial(assemble, kind, [p.chunked.recipe(index) for p in parts]),
            len(parts[0]),
            int(1 / sum(1 / max(part.chunked.size, 1) for part in parts)),
        )
        return Predictive(chunked, classes, any(logged), len(logged) > 1, gauge, parts[0].censored)

    def parts(self, X: Any, predictive: Predictive, measure: Measure) -> Parts:
        """The parts of the uncertainty of `predictive`, which is at `X`, with any nested terms."""

        def split(whole: Predictive) -> Parts:
            on_log = whole.logged and measure == "variance"
            return (whole.log_scale() if on_log else whole).chunked.parts(measure)

        parts, how = split(predictive), predictive.chunked
        if self.only is None:
            return parts
        nested = {
            name: split(
                Committee({name: part}).predict(X, True, how.executor, how.progress.enabled)
            )
            for name, part in self.only.simpler.items()
        }
        epistemic = {name: own["epistemic"] for name, own in {**nested, "full": parts}.items()}
        return {**parts, **self.only.model.split_epistemic(epistemic)}

    def outside(self, X: Any) -> Array:
        """Which rows any member finds outside its training data."""
        return np.asarray(np.any([m.support.outside(rows.z) for m, rows in self._encoded(X)], 0))

    def function_draws(self, X: Any, size: int, seed: int | None) -> Array:
        """Joint draws of the function, from each member by its share."""
        if self.only:
            return self.only.function_draws(
                self._encoded(X)[0][1], size, np.random.default_rng(seed)
            )
        rng = np.random.default_rng(seed)
        pieces = [
            member.function_draws(
                rows, count, np.random.default_rng(int(rng.integers(2**31))), self.gauge
            )
            for (member, rows), count in zip(
                self._encoded(X), rng.multinomial(size, self.shares), strict=True
            )
            if count
        ]
        return rng.permutation(np.concatenate(pieces))


def _merged(fits: Mapping[str, Posterior], logged: bool, gauge: Gauge) -> Data:
    """The training rows, with every column that any member has, in the widest member's order."""
    datas = [fit.table for fit in fits.values()]
    found: dict[str, tuple[Any, ...]] = {}
    for name in sorted(fits, key=lambda name: -len(fits[name].data.schema.columns)):
        data, schema = fits[name].table, fits[name].data.schema
        for column in schema.columns:
            own = np.array([owner.name == column.name for owner in schema.owners])
            entry = (column, data.x[:, own], schema.centre[own], schema.scale[own], name)
            first = found.setdefault(column.name, entry)
            if first[0] != column or not np.allclose(first[1], entry[1], rtol=1e-9, atol=0):
                raise InputError(
                    f"{first[4]!r} and {name!r} both have a column {column.name!r}, with different "
                    "values. A blend gives all its members one table, so rename it for one of them."
                )
    columns, blocks, centres, scales, _ = zip(*found.values(), strict=True)
    errors = {
        d.schema.noise_column: d for d in datas if d.schema.noise_column not in (None, *found)
    }
    if len(errors) > 1:
        raise InputError(
            f"The members have different noise columns, {listed(errors)}, for the same "
            "measurements. Fit them with one."
        )
    noisy = next(iter(errors.values()), None)
    exposed = {d.schema.recording.exposure_column: d for d in datas}
    if (
        len(exposed.keys() - {None}) > 1
        or len({d.schema.recording.censored_column for d in datas}) > 1
    ):
        raise InputError(
            "The members have different exposure or censored columns. Use one of each."
        )
    exposure = max(exposed, key=bool)
    recording = replace(
        datas[0].schema.recording,
        transform="log" if logged else None,
        gauge=gauge,
        exposure_column=None if exposure in found else exposure,
    )
    schema = replace(
        datas[0].schema,
        columns=columns,
        named=any(data.schema.named for data in datas),
        centre=np.concatenate(centres),
        scale=np.concatenate(scales),
        recording=recording,
        unmix=None,
        noise_column=None if noisy is None else noisy.schema.noise_column,
    )
    error = np.zeros(len(datas[0])) if noisy is None else noisy.error
    rows = schema.rows(np.hstack(blocks), error, exposed[exposure].exposure, datas[0].censored)
    original = min(datas, key=lambda data: len(data.distinct())).original
    whole = Data(**vars(rows), observed=datas[0].observed, schema=schema, original=original)
    return with_target_scale(whole)
