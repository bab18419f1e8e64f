"""Which columns of a run may hold groups, and how those that share an error are modelled."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from uqzoo.data.columns import MAX_LEVELS
from uqzoo.data.grouping import MAX_LEVELS as MAX_EFFECT_LEVELS
from uqzoo.data.rows import Data
from uqzoo.findings import Finding, groups
from uqzoo.models.additive.formula import parse
from uqzoo.tables.names import find
from uqzoo.workflow.formulas import named_roles
from uqzoo.workflow.job import Job
from uqzoo.workflow.model_choice import take_effects
from uqzoo.workflow.roles import FEW_LEVELS, is_named_like_groups, is_named_like_identifier
from uqzoo.workflow.shared_errors import Candidate, find_shared_errors
from uqzoo.workflow.training_rows import Training, open_source

#: With fewer values than this, the effects of doses may look as haphazard as those of codes.
_FEWEST_CODES = 8
#: Codes count up, and so take at least this share of the whole numbers in their range.
_DENSE = 0.5


def model_groups(job: Job, training: Training, data: Data) -> tuple[Job, list[Finding]]:
    """The job with a role for each column whose groups share an error, and what was found."""
    columns = {}
    candidates = []
    formula = job.modelling.formula
    modelled = parse(formula).groupings if formula else []
    for values, may_be_quantity in _possible_groups(job, training):
        if (str(values.name),) in modelled:
            continue
        codes, levels = pd.factorize(values, sort=True)
        # A repeated level is all that the test needs, but an identifier has a few by accident.
        if 2 <= len(levels) <= min(0.8 * values.count(), MAX_EFFECT_LEVELS):
            columns[str(values.name)] = values
            candidates.append(Candidate(str(values.name), codes, may_be_quantity))
    if candidates and data.schema.observation.weight_column:
        return job, [groups.groups_not_sought([each.name for each in candidates])]
    # The finest groups come first, since their errors also show in whatever they are nested in.
    candidates.sort(key=lambda each: (each.may_be_quantity, -each.codes.max()))

    in_formulas = named_roles(list(job.modelling.formulas.values()), list(training.columns))
    effects = list(job.roles.effects)
    text = list(job.reading.text)
    findings = []
    for name, share in find_shared_errors(data, candidates):
        sizes = columns[name].value_counts()
        is_group_only = training.columns.get(name, {}).get("role") == "group"
        may_be_input = not is_group_only and len(sizes) <= MAX_LEVELS and sizes.min() > 1
        may_be_effect = take_effects(job.modelling, job.sampling)
        if name in in_formulas:
            findings.append(groups.shared_error_ignored(name, share, "formula"))
        elif job.roles.effects or (job.roles.features and not is_group_only):
            findings.append(groups.shared_error_ignored(name, share, "roles"))
        elif not _test_rows_have(name, job):
            findings.append(groups.shared_error_ignored(name, share, "test"))
        elif _has_trend(name, columns[name], data):
            findings.append(groups.shared_error_ignored(name, share, "trend"))
        elif may_be_effect and (len(sizes) >= FEW_LEVELS or not may_be_input):
            effects.append(name)
            findings.append(groups.shared_error_modelled(name, share, pooled=True))
        elif may_be_input:
            text.append(name)
            findings.append(groups.shared_error_modelled(name, share, pooled=False))
        else:
            findings.append(groups.shared_error_ignored(name, share, "models"))
    if len(effects) + len(text) == len(job.roles.effects) + len(job.reading.text):
        return job, findings
    roles = replace(job.roles, effects=tuple(effects))
    return replace(job, roles=roles, reading=replace(job.reading, text=tuple(text))), findings


def unread_codes(job: Job, training: Training) -> list[pd.Series]:
    """Numbers and unused columns that are named like groups, if they may become effects."""
    if job.roles.effects or job.roles.features or not take_effects(job.modelling, job.sampling):
        return []
    found = _possible_groups(job, training)
    return [codes for codes, is_open in found if not is_open and _test_rows_have(codes.name, job)]


def _possible_groups(job: Job, training: Training) -> Iterator[tuple[pd.Series, bool]]:
    """Each column whose levels nothing models yet, and whether it may be a quantity."""
    table = open_source(job.table, "table", job.reading, [job.roles.target])
    unused = [
        name
        for name in table.names
        if name not in (*training.columns, *table.unnamed)
        and table.names.count(name) == 1
        and is_named_like_groups(name)
    ]
    for cells in table.cells(unused) if unused else ():
        labels = cells.present(job.reading.missing).text
        yield labels.reindex(training.rows).rename(cells.name), False

    for name, column in training.columns.items():
        if column["role"] == "group":
            assert training.groups is not None
            yield training.groups, False
        elif column["role"] == "input" and not (job.roles.time and _is_held_out(name, training)):
            values = training.X[name]
            if _are_whole(values) and (is_named_like_groups(name) or _is_held_out(name, training)):
                yield values, not (_count_up(values) or is_named_like_identifier(name))
            elif _may_be_codes(values):
                yield values, True


def _is_held_out(name: str, training: Training) -> bool:
    return training.groups is not None and training.groups.name == name


def _are_whole(values: pd.Series) -> bool:
    return values.dtype == float and not (values.dropna() % 1).any()


def _may_be_codes(values: pd.Series) -> bool:
    """Whether these are days, or whole numbers that count up."""
    count = values.nunique()
    if not _FEWEST_CODES <= count <= values.count() / 2:
        return False
    if values.dtype.kind == "M":
        return True
    return _are_whole(values) and _count_up(values)


def _count_up(values: pd.Series) -> bool:
    return bool(values.nunique() > _DENSE * np.ptp(values.dropna()))


def _has_trend(name: str, values: pd.Series, data: Data) -> bool:
    """Whether the target rises or falls along an input, given the others.

    An effect in the input's place would lose that slope. Days and years often have one, so they
    need less evidence than codes do.
    """
    features = [i for i, owner in enumerate(data.schema.owners) if owner.name == name]
    if len(features) != 1 or is_named_like_identifier(name):
        return False
    design = np.column_stack([np.ones(len(data)), data.z])
    weights = np.linalg.lstsq(design, data.working)[0]
    own = data.z[:, features[0]]
    partial_residuals = data.working - design @ weights + weights[1 + features[0]] * own
    means = pd.Series(partial_residuals).groupby(own).mean()
    is_time = values.dtype.kind == "M" or values.dropna().between(1900, 2100).all()
    chance = stats.linregress(means.index, means).pvalue
    return bool(chance < (0.2 if is_time else 0.01))


def _test_rows_have(name: str, job: Job) -> bool:
    if job.validation.test is None:
        return True
    reading = job.reading.for_other_tables()
    table = open_source(job.validation.test, "test", reading, [job.roles.target])
    return find(name, table.names) is not None
