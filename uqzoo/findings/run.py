"""Findings of the automatic run and of the commands: what was assumed, chosen or left out."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from uqzoo.base.audience import option
from uqzoo.base.errors import LockedError, joined, listed
from uqzoo.findings.finding import Words, kind


@kind("warning")
def few_target_values(target: str, values: int) -> Words:
    """A numeric target has so few values that they may be classes."""
    return Words(
        f"The target {target!r} has only {values} different values, and is read as numbers.",
        f"If they are codes for classes, pass {option('task', 'classification')}.",
    )


@kind("note")
def limits_read_as_censored(target: str, below: int, above: int) -> Words:
    """The target has cells such as <1."""
    return Words(
        f"Cells of {target!r} such as <1 and >1 are read as censored: {below:,} lie below a "
        f"limit, and {above:,} above one."
    )


@kind("note")
def exposure_implies_counts() -> Words:
    """An exposure was given, and no family."""
    return Words("An exposure is for counts, so the noise is negative binomial.")


@kind("note")
def family_detected(options: Mapping[str, Any], reason: str) -> Words:
    """The target's values suggest a family, bounds or rounding, which these options model."""
    if "levels" in options:  # they are labels, and cannot be continuous
        return Words(reason, f"For classes with no order, pass {option('task', 'classification')}.")
    return Words(reason, f"For a plain continuous target, pass {option('noise', 'gaussian')}.")


@kind("warning")
def model_skipped(name: str, reason: str) -> Words:
    """A default model cannot take this table, or these options."""
    return Words(f"Skipped {name}. {reason}")


@kind("note")
def gp_spared(most_inputs: int) -> Words:
    """A GP whose f must be sampled would take most of the run."""
    return Words(
        f"gp is left out: with such a target and over {most_inputs} inputs it is slow, and bne has "
        "a GP too.",
        f"To compare it, name it in {option('models', ...)}.",
    )


@kind("note")
def family_replaced(names: Sequence[str], family: str) -> Words:
    """Some models learn the shape of their noise, in place of the family that the run chose."""
    scale = "the target between bounds" if family == "beta" else "the target's square root"
    edge = {"gamma": ", which may give a chance to exactly 0", "beta": ", which may be reached"}
    return Words(
        f"For {joined(names)}, the family {family!r} gives way to noise of a learnt shape, on "
        f"{scale}{edge.get(family, '')}.",
        f"To fit that family alone, which leaves out bne, pass {option('noise', family)}.",
    )


@kind("warning")
def members_as_inputs() -> Words:
    """An ensemble's members were named, but the model that weighs them is not in the run."""
    return Words(
        f"Only bne weighs {option('members', ...)} as an ensemble. Here they are ordinary inputs."
    )


@kind("note")
def degree_chosen(degree: int, lowest: int, highest: int, stand_in: bool) -> Words:
    """The polynomial's degree. With `stand_in`, it was chosen under a simpler likelihood."""
    under = " under plain Gaussian noise" if stand_in else ""
    return Words(
        f"The polynomial has degree {degree}, which has the highest evidence of degrees {lowest} "
        f"to {highest}{under}. All the rows took part in that choice, which flatters its "
        "cross-validation a little."
    )


@kind("warning")
def model_failed(name: str, reason: str) -> Words:
    """A model raised an error, and the run went on without it."""
    return Words(f"{name} failed, and is left out. {reason}")


@kind("note")
def effort_spared(cut_short: Sequence[str], unrepaired: Sequence[str]) -> Words:
    """Sampling or refits were spared for models that could not be the best."""
    spared = []
    if cut_short:
        spared.append(f"the sampling of {listed(cut_short)} was cut short")
    if unrepaired:
        spared.append(f"the LOO of {listed(unrepaired)} was left unrepaired")
    return Words(
        f"More work could not make another model the clear choice, so {' and '.join(spared)}.",
        f"{option('thorough', True)} does it all.",
    )


@kind("warning")
def repair_refused(name: str, reason: str) -> Words:
    """The refits that a model's LOO needs could not be made."""
    return Words(f"The LOO of {name} was not repaired. {reason}")


@kind("note")
def polynomial_is_linear(highest: int) -> Words:
    """The best polynomial up to the `highest` degree that was tried is the linear model."""
    reason = "No curve has more evidence than a straight line"
    if highest == 1:
        reason = "The table allows no degree above 1, which is the linear model"
    return Words(f"{reason}, so no polynomial is fitted.")


@kind("note")
def cut_for_time(
    left_out: Sequence[str],
    rows: Mapping[str, int],
    shortened: Sequence[str],
    unfinished: Sequence[str],
    lacks_plots: bool,
) -> Words:
    """What a run went without, in order to keep its budget or to suit a long table."""
    cuts = [f"{name} saw at most {count:,} rows" for name, count in rows.items()]
    if shortened:
        cuts.append(f"the sampling of {listed(shortened)} was shortened")
    if unfinished:
        cuts.append(f"{listed(unfinished)} went without more draws or refits")
    if left_out:
        cuts.append(f"the run left out {listed(left_out)}")
    if lacks_plots:
        cuts.append("the report has no plots of its models")
    return Words(
        f"To save time, {'; '.join(cuts)}.",
        f"For everything in full, pass {option('thorough', True)} and no {option('budget', ...)}.",
    )


@kind("warning")
def over_budget(budget: float, seconds: float) -> Words:
    """Even the least that a run can do took longer than it was given."""
    return Words(
        f"The run took {seconds:.0f} s, against a budget of {budget:g}. Reading the table, one "
        "model and its answer cannot be cut."
    )


@kind("warning")
def run_interrupted(unfinished: Sequence[str]) -> Words:
    """Ctrl-C ended a run, whose comparison and report have only what had finished."""
    missing = f"before {listed(unfinished)} had finished" if unfinished else "before its refits"
    return Words(
        f"The run was interrupted {missing}.", "The same command goes on from where it stopped."
    )


@kind("note")
def unfinished_members(names: Sequence[str]) -> Words:
    """Models whose scores were left unreliable take no part in the blend."""
    return Words(f"The blend gives no weight to {listed(names)}, for want of a reliable score.")


@kind("note")
def doubtful_members(names: Sequence[str]) -> Words:
    """Models whose faults a mixture would inherit take no part in it, beside a sound one."""
    return Words(f"The blend gives no weight to {listed(names)}, whose caution it would inherit.")


@kind("warning")
def answer_failed(reason: str) -> Words:
    """The comparison was made, but not its summary."""
    return Words(f"The summary could not be made. {reason}")


@kind("warning")
def leftover_files(folder: str, files: Sequence[str]) -> Words:
    """The folder holds fits that are no part of this run."""
    return Words(
        f"{folder} also holds {listed(files)} from before this run, which its comparison and "
        "report leave out."
    )


@kind("note")
def results_set_aside(folder: str, files: Sequence[str]) -> Words:
    """An earlier run's results do not belong with this one's."""
    return Words(f"Moved the earlier {listed(files)} to {folder}.")


@kind("warning")
def output_locked(path: str, kept_as: str) -> Words:
    """A result could not take the place of an earlier file."""
    return Words(str(LockedError(path, Path(kept_as))))


@kind("note")
def own_blend_left_out(path: str) -> Words:
    """A run's blend is listed only where it is the one to use."""
    return Words(f"Left out {path}, which blends the run's fits and is not the one to use here.")


@kind("warning")
def no_workers() -> Words:
    """The Dask cluster has nothing to work on."""
    return Words("The Dask cluster has no workers yet. The work waits until one joins.")


@kind("warning")
def other_warning(text: str) -> Words:
    """A warning from another library, passed on by a command."""
    return Words(text)


def _flagged(flagged: int, rows: int, meaning: str, column: str) -> Words:
    return Words(f"{flagged:,} of {rows:,} rows are {meaning}.", f"See the column {column}.")


@kind("warning")
def rows_outside(flagged: int, rows: int) -> Words:
    """Predictions extrapolate."""
    meaning = "outside the training data, where the uncertainty may be understated"
    return _flagged(flagged, rows, meaning, "outside")


@kind("warning")
def rows_near_ceiling(flagged: int, rows: int) -> Words:
    """The epistemic entropy is near the most that the draws can show."""
    meaning = "so uncertain that the epistemic entropy is only a lower bound"
    return _flagged(flagged, rows, meaning, "near_ceiling")


@kind("warning")
def rows_imputed(flagged: int, rows: int) -> Words:
    """Predictions rest on imputed inputs."""
    meaning = "predicted with a cell filled in, since it is empty or has an unknown label"
    return _flagged(flagged, rows, meaning, "filled")


@kind("warning")
def rows_in_new_groups(flagged: int, rows: int) -> Words:
    """Predictions are for new levels of a random effect."""
    meaning = "in a group that training did not have, and are predicted from the population"
    return _flagged(flagged, rows, meaning, "new_group")


@kind("note")
def log_scale_columns() -> Words:
    """Some columns of the predictions describe ln y."""
    return Words(
        "This is a model of the target's log, so the target itself may have no mean or "
        "variance. Columns that begin with log_ describe its natural log."
    )


@kind("warning")
def new_targets_unreadable(reason: str) -> Words:
    """The page on new rows cannot score them."""
    return Words(f"The report has no scores. {reason}")


@kind("note")
def candidates_sampled(considered: int, candidates: int) -> Words:
    """Only some of the candidates were considered."""
    return Words(f"Weighed a sample of {considered} of the {candidates:,} candidates.")
