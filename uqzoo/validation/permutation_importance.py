"""Permutation importance: how far the held-out score worsens when an input is not known.

An input is unknown when the prediction is mixed over other rows' values of it. Inputs that follow
each other closely, or add up to another, are replaced together, since some could stand in for the
rest, and since rows that part them would be unlike any that the model has seen.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.cluster import hierarchy

from uqzoo.base.arrays import Array, even_scores, some_rows, thin
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import serial_blas
from uqzoo.data.collinear import ties
from uqzoo.data.encoded import stacked
from uqzoo.data.observation_model import backward
from uqzoo.data.rows import Data, Rows
from uqzoo.findings import Finding, in_words
from uqzoo.inference.psis import smooth
from uqzoo.posterior import prediction
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import Posterior
from uqzoo.posterior.thinning import sketch
from uqzoo.predictive.distribution import label_codes
from uqzoo.predictive.families import take_draws
from uqzoo.predictive.operations import from_scores
from uqzoo.validation import baselines
from uqzoo.validation.folds import deal
from uqzoo.validation.grading import sampling_cautions
from uqzoo.validation.proper_score import LEAST_SHARE, as_seen, is_clear, score_name
from uqzoo.validation.psis_loo import standard_error
from uqzoo.validation.refits import Refit
from uqzoo.validation.schemes import HeldOut

FEWEST_ROWS = 3
#: The number of predictions to spend in all.
_PREDICTIONS = 32_000
#: The posterior draws behind each prediction.
_DRAWS = 100
#: The values of y that are drawn from each prediction.
_VALUES = 32
#: The rank correlation from which inputs are permuted together.
_TWINS = 0.9
_MOST_LOG = 700.0


def permutation_importance(
    fit: ModelAverage, whole: HeldOut, level: float = 0.9, seed: int = 0
) -> pd.DataFrame:
    """See `Predictor.sensitivity`. `whole` holds the fit's held-out rows."""
    if len(whole) < FEWEST_ROWS:
        raise InputError(f"Too few rows have a held-out prediction. {whole.note}".strip())
    if not fit.data.schema.names:
        raise InputError("This fit has no inputs, so none can matter. Fit it with some.")
    sets = _sets(fit)
    rng = np.random.default_rng(seed)
    held = whole.take(
        some_rows(len(whole), int(np.clip(_PREDICTIONS // (4 * len(sets)), 250, 2000)))
    )
    count = np.clip(_PREDICTIONS // (len(sets) * len(held)), 2, 6)
    donors = np.array([rng.permutation(len(held)) for _ in range(count)])  # whose values stand in
    with serial_blas():
        each = [
            _predictions(member, held, held.scheme.refits(fit, member), sets, donors)
            for member in fit.members.values()
        ]
    scores = _brier(fit, held, each) if fit.data.n_classes else _crps(fit, held, each, rng)
    reach = stats.t.ppf((1 + level) / 2, max(held.n_units - 1, 1))
    rows = {}
    for names, losses in zip(sets, scores[1:] - scores[0], strict=True):
        mean = losses.mean()
        error = standard_error(losses, held.groups) / len(held)
        share = mean / scores[0].mean()
        clear = is_clear(losses, held.groups, 0.025 / len(sets))
        for name in names:
            rows[name] = {
                "worth": mean,
                "worth_lower": mean - reach * error,
                "worth_upper": mean + reach * error,
                "share": share,
                "important": clear and bool(share > LEAST_SHARE),
                "shared_with": tuple(other for other in names if other != name),
            }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("input")
    table = table.sort_values("worth", ascending=False, kind="stable")
    if not table["important"].any() and _carries_the_gain(fit, whole, table["worth"], len(sets)):
        table.loc[table.index[0], "important"] = True
    # An input that matters at few rows has a wide interval, yet it outranks any of less worth.
    table["important"] = table["worth"] >= table["worth"][table["important"]].min()
    table.attrs = {
        "score": score_name(fit),
        "whole": float(scores[0].mean()),
        "method": held.method,
        "level": level,
        "problems": in_words(_problems(fit, whole)),
    }
    return table


def _problems(fit: ModelAverage, held: HeldOut) -> list[Finding]:
    of_score = held.findings if held.in_doubt else ()
    return [*sampling_cautions(fit, held), *of_score, *held.few_unit_findings]


def _carries_the_gain(fit: ModelAverage, held: HeldOut, worth: pd.Series, sets: int) -> bool:
    """Whether the model beats the baseline, and mostly by the first input or by its only one."""
    found = baselines.errors(fit, held)
    gain = found.their_score - found.own_score
    return found.gained and (sets == 1 or worth.iloc[0] > gain / 2)


def _sets(fit: ModelAverage) -> list[list[str]]:
    """The columns that are replaced together: twins, ties, places, an ensemble's members."""
    schema = fit.data.schema
    X = schema.decode(fit.data.sample(2000))
    sets = [list(names) for names in (fit.ensemble, schema.places and schema.places.names) if names]
    rest = [name for name in schema.names if not any(name in names for names in sets)]
    numbers = [c.name for c in schema.columns if c.name in rest and c.kind != "text"]
    if len(numbers) < 2:
        return sets + [[name] for name in rest]
    apart = 1 - X[numbers].rank().corr(min_periods=10).abs().fillna(0).to_numpy()
    tree = hierarchy.linkage(np.maximum(apart[np.triu_indices(len(numbers), 1)], 0), "average")
    labels = dict(zip(numbers, hierarchy.fcluster(tree, 1 - _TWINS, "distance"), strict=True))
    for tie in ties(fit.data):
        joined = {labels[name] for name in tie if name in labels}
        labels = {name: min(joined) if own in joined else own for name, own in labels.items()}
    twins: dict[Any, list[str]] = {}
    for name in rest:
        twins.setdefault(labels.get(name, name), []).append(name)
    return sets + list(twins.values())


def _sources(
    fit: Posterior, held: HeldOut, refits: Sequence[Refit]
) -> Iterator[tuple[Array, Posterior, Data, Array | None]]:
    """Positions in `held`, a fit and its rows without them, and any rows to reweigh it by."""
    if held.scheme.is_test:
        yield np.arange(len(held)), sketch(fit), fit.data, None
        return
    own = fit.source[held.rows]
    left = np.ones(len(held), bool)
    for refit in refits:
        if refit.fit is not None and (some := np.isin(own, refit.held)).any():
            left &= ~some
            yield np.flatnonzero(some), sketch(refit.fit), refit.fit.data, None
    if (never_seen := left & (own >= len(fit.data))).any():
        left &= ~never_seen
        yield np.flatnonzero(never_seen), sketch(fit), fit.data, None
    # Importance weights remove a row from the draws, but a GP's function is conditioned on its
    # rows, so these are also left out in five folds. Shuffling spreads each group over the folds.
    for index in deal(np.random.default_rng(0).permutation(np.flatnonzero(left)), 5):
        rest = fit.data.take(np.delete(np.arange(len(fit.data)), own[index]))
        yield index, sketch(fit), rest if len(rest) > 2 else fit.data, own[index]


def _predictions(
    fit: Posterior, held: HeldOut, refits: Sequence[Refit], sets: list[list[str]], donors: Array
) -> Array:
    """Sets x donors x rows x values of y, or x probabilities. The first set replaces nothing."""
    schema = fit.data.schema
    rows = schema.encode(held.X)
    result = np.empty((len(sets) + 1, len(donors), len(held), fit.data.n_classes or _VALUES))
    for index, source, data, unseen in _sources(fit, held, refits):
        draws = thin(source.draws, _DRAWS)
        own = data.schema.adopted(rows.take(index))
        shares = np.ones((len(index), len(next(iter(draws.values())))))
        if unseen is not None and not source.plan.marginalised:
            shares = np.exp(smooth(-prediction.left_out(fit.model, fit.data, draws, unseen)[1])[0])
        shares /= shares.sum(axis=1, keepdims=True)
        cases: list[tuple[int, Any, Rows]] = [(0, slice(None), own)]
        cases += [
            (number, donor, _replaced(data, own, rows.take(donors[donor, index]), names))
            for number, names in enumerate(sets, 1)
            for donor in range(len(donors))
        ]
        size = max(4000 // len(index), 1)
        for batch in (cases[first : first + size] for first in range(0, len(cases), size)):
            together = stacked([case[2] for case in batch])
            parts = prediction.components(fit.model, data, draws, together)
            values = _values(parts, np.tile(shares, (len(batch), 1)), data)
            for (number, donor, _), block in zip(batch, np.split(values, len(batch)), strict=True):
                result[number][donor, index] = block
    return result


def _replaced(data: Data, rows: Rows, others: Rows, names: list[str]) -> Rows:
    """The `rows` with the `others`' values in the named columns."""
    schema = data.schema
    columns = np.array([column.name in names for column in schema.columns], bool)
    features = np.r_[
        columns[schema.sources], columns[list(schema.marked)] if len(columns) else False
    ]
    beside = {
        **vars(rows),
        "levels": np.where(
            np.array([bool({*each.columns} & {*names}) for each in schema.effects], bool),
            others.levels,
            rows.levels,
        ),
        "missing": np.where(columns[: rows.missing.shape[1]], others.missing, rows.missing),
    }
    return schema.rows(np.where(features, others.x, rows.x), beside)


def _values(parts: Any, shares: Array, data: Data) -> Array:
    """Each row's probabilities, or values of y. All rows use the same random numbers."""
    if data.n_classes:
        return np.asarray(np.einsum("isk,is->ik", parts.mean(), shares))
    scores = even_scores(_VALUES, 2, purpose=4).T
    marks = (np.arange(_VALUES) + 0.5) / _VALUES
    chosen = take_draws(parts, (shares.cumsum(axis=1)[:, None, :-1] < marks[:, None]).sum(axis=2))
    values = from_scores(chosen, scores)
    if data.schema.support.counted:
        return values
    if data.schema.logged:  # a row far from the data can pass the largest float
        values = np.clip(values, -_MOST_LOG, _MOST_LOG)
    return data.schema.support.record(backward(data.schema.observation.transform, values))


def _brier(fit: ModelAverage, held: HeldOut, each: list[Array]) -> Array:
    """Sets x rows. The two factors of the square have different donors, so that it is unbiased."""
    truth = np.eye(fit.data.n_classes)[label_codes(fit.data.schema.classes, held.y.to_numpy())]
    misses = np.tensordot(fit.shares, each, 1) - truth
    return np.asarray((misses * np.roll(misses, 1, axis=1)).mean(axis=1).sum(axis=2))


def _crps(fit: ModelAverage, held: HeldOut, each: list[Array], rng: np.random.Generator) -> Array:
    """Sets x rows: E|Y - y| - E|Y - Y'| / 2, where Y and Y' have different donors."""
    member = np.searchsorted(np.cumsum(fit.shares), (rng.permutation(_VALUES) + 0.5) / _VALUES)
    values, y = as_seen(fit, held, np.choose(np.minimum(member, len(each) - 1), each))
    others = np.roll(values, 1, axis=1)
    apart = np.mean(
        [np.abs(values - np.roll(others, k, axis=3)).mean(axis=(1, 3)) for k in (5, 11, 17)], 0
    )
    return np.asarray(np.abs(values - y).mean(axis=(1, 3)) - apart / 2)
