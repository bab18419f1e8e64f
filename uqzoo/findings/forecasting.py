"""Findings on time: seasons, drift and forecasts."""

from uqzoo.base.audience import for_audience, option
from uqzoo.base.errors import counted, joined, listed
from uqzoo.findings.finding import Words, kind

#: In nats, the lead in evidence from which a choice of scale is not in doubt.
_CLEAR = 2


def _seasons(names: list[str]) -> str:
    return f"a {names[0]} season" if len(names) == 1 else f"{joined(names)} seasons"


def _time_model(column: str) -> str:
    in_a_run = f"Run with {option('time', column)} and the default {option('models')}"
    return for_audience(
        library=f"Fit Additive with trend({column}) and season({column})",
        run=in_a_run,
        shell=in_a_run,
    )


@kind("caution")
def seasonal_errors(column: str, seasons: list[str], share: float, is_modelled: bool) -> Words:
    """If it `is_modelled`, the model has a season along that column already."""
    problem = (
        f"Its held-out errors hold {_seasons(seasons)} along {column!r}, about {share:.0%} of "
        "their variance."
    )
    if is_modelled:
        return Words(
            f"{problem} Its own season lags behind a change, or lacks that period.",
            "Forecast with it, and expect some steps of each season to err the same way as last "
            "time. A formula can add periods, harmonics and inputs.",
        )
    return Words(f"{problem} The model books that as noise.", f"{_time_model(column)}.")


@kind("note")
def time_found(column: str, seasons: list[str], series: str | None, was_named: bool) -> Words:
    found = _seasons(seasons) if seasons else "no season"
    several = f", and each {series!r} is a series of its own" if series else ""
    if was_named:
        return Words(f"Along {column!r} the rows show {found}{several}.")
    return Words(
        f"Held-out errors depend on {column!r}, so it is taken as the time. The rows show {found}"
        f"{several}.",
        f"To prevent that, pass {option('time', 'none')}.",
    )


@kind("warning")
def time_has_gaps(column: str, rows: int) -> Words:
    return Words(
        f"{column!r} looks like the time, but is empty in {counted(rows, 'row')}. So no trend or "
        "season was sought, and the scores are not those of forecasts.",
        f"Fill it in, or pass {option('drop_missing', True)}.",
    )


@kind("warning")
def time_restarts(column: str) -> Words:
    return Words(
        f"The time {column!r} starts again each year, so rows are predicted from later years too.",
        f"Leave {option('time', ...)} out, and the run joins it to its year. Or name a date.",
    )


@kind("note")
def scored_in_time(folds: int, horizon: int) -> Words:
    return Words(
        f"Each of the last {folds} stretches of {counted(horizon, 'step')} is forecast from its "
        "past.",
        f"To score another reach, pass {option('horizon', ...)}.",
    )


@kind("note")
def timeless_models_spared(models: list[str]) -> Words:
    return Words(
        f"Time accounts for so much that {joined(models)}, which have no drift or season, are "
        "left out.",
        f"To compare them, name them in {option('models', ...)}.",
    )


@kind("note")
def scale_chosen(target: str, logged: bool, nats: float) -> Words:
    own, other = ("log", "plain") if logged else ("plain", "log")
    doubt = " That settles little, and the intervals allow for only this one." * (nats < _CLEAR)
    return Words(
        f"{target!r} is modelled on the {own} scale, whose evidence leads the {other} scale's by "
        f"{nats:,.1f} nats.{doubt}",
        f"To prevent that, pass {option('noise', 'gaussian') if logged else option('log', True)}.",
    )


@kind("warning")
def forecast_without_trend(column: str) -> Words:
    return Words(
        f"This model carries a fixed curve on along {column!r}. Its intervals allow for no change "
        "to come, so they are too narrow if the level drifts.",
        f"{_time_model(column)}.",
    )


@kind("warning")
def series_ended(column: str, labels: list[str]) -> Words:
    return Words(
        f"The rows of {column!r} {listed(labels)} stop before the others do. They are forecast "
        "all the same, and count in any total.",
        f"To leave them out, give the future inputs a column {column!r} with the series to keep.",
    )
