"""What moves the default BNN's two uncertainties."""

import numpy as np
import pandas as pd
from common import clock, show

from uqzoo.models import BNN


def clouds() -> None:
    """Two overlapping classes, whose boundary is the line a = 0."""
    rng = np.random.default_rng(0)
    y = np.repeat([False, True], 75)
    X = pd.DataFrame({"a": rng.normal(np.where(y, 1.0, -1.0)), "b": rng.normal(size=len(y))})
    fit = BNN().fit(X, y, seed=0, progress=False)
    places = {"overlap": (0, 0), "one class": (2.5, 0), "far up": (0, 8), "far down": (0, -8)}
    parts = fit.decompose(pd.DataFrame(list(places.values()), columns=["a", "b"]))
    for row, place in enumerate(places):
        figures = {name: parts[name].values[row] for name in ("aleatoric", "epistemic", "outside")}
        show(f"clouds, {place}", **figures, ok=fit.health.ok)


def gap() -> None:
    """sin x with no rows in (3.5, 6.5), and noise of sd 0.1 that rises to 0.5 beyond 8."""
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(0, 3.5, 75), rng.uniform(6.5, 10, 75)])
    y = rng.normal(np.sin(x), np.where(x > 8, 0.5, 0.1))
    with clock() as time:
        fit = BNN().fit(pd.DataFrame({"x": x}), y, seed=0, progress=False)
    show("gap", **time, r_hat=fit.health.r_hat, ok=fit.health.ok)
    places = {"quiet": 2.0, "in the gap": 5.0, "noisy": 9.0}
    parts = fit.decompose(pd.DataFrame({"x": list(places.values())}))
    for row, place in enumerate(places):
        sds = {f"{name}_sd": parts[name].values[row] ** 0.5 for name in ("aleatoric", "epistemic")}
        show(f"gap, {place}", **sds, outside=parts["outside"].values[row])


if __name__ == "__main__":
    clouds()
    gap()
