"""Where a run spends its effort: on scores that could change the answer."""

from collections.abc import Mapping

from uqzoo.api.fit import Fit
from uqzoo.cli.scoring import Scoring
from uqzoo.validation.holding import HeldOut, gauged, held_out, shared_gauge
from uqzoo.validation.loo import standard_error
from uqzoo.validation.verdict import standing
from uqzoo.validation.weighing import is_tie


def default_refits(name: str, rows: int) -> int:
    """The budget for repairing a model's LOO. It does not depend on the machine's speed."""
    if name in ("linear", "mle", "polynomial"):
        return 10
    return 5 if rows <= 2000 else 0


def ranking(fits: Mapping[str, Fit], scoring: Scoring) -> dict[str, HeldOut]:
    """The scores as they stand, best first, of those that have one for every row."""
    gauge = shared_gauge(fits.values())
    scored = {name: gauged(held_out(fit, **scoring.arguments), gauge) for name, fit in fits.items()}
    whole = [name for name, held in scored.items() if held.complete]
    return {name: scored[name] for name in sorted(whole, key=lambda n: -scored[n].elpd.sum())}


def beaten_by(name: str, fits: Mapping[str, Fit]) -> str | None:
    """A usable model whose reliable LOO clearly beats this one's, which is too kind as it is."""
    scored = ranking(fits, Scoring())
    for other, held in scored.items():
        if other == name or name not in scored:
            break
        clear = not is_tie(held.elpd - scored[name].elpd, held.groups)
        usable = not standing(fits[other].committee).unusable
        if clear and usable and (held.reliable or held.slight):
            return other
    return None


def so_far(fits: Mapping[str, Fit], scoring: Scoring) -> str:
    """The standing, in a line."""
    shown = [
        f"{name} {held.elpd.sum():,.1f} ± {standard_error(held.elpd, held.groups):,.1f}"
        + " (unreliable)" * (not (held.reliable or held.slight))
        for name, held in ranking(fits, scoring).items()
    ]
    return f"So far, by ELPD, best first and not yet graded: {', '.join(shown)}."
