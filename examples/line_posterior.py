"""A line's posterior sharpens point by point, while the noise stays as it was."""

import numpy as np
from matplotlib.figure import Figure

from uqzoo.models import Linear

rng = np.random.default_rng(0)
x = rng.uniform(-1, 1, 100)
y = -0.3 + 0.5 * x + rng.normal(0, 0.2, 100)
model = Linear(prior_mean=[0, 0], prior_cov=2 * np.eye(2), noise_sd=0.2)
grid = np.linspace(-1, 1, 50)

figure = Figure((12, 5.5), layout="constrained")
panels = figure.subplots(2, 5, sharex="row", sharey="row")
for n, (weights, lines) in zip((0, 1, 2, 20, 100), panels.T, strict=True):
    fit = model.fit(x[:n], y[:n], method="exact", seed=0)
    parts = fit.decompose(grid).mean()
    print(f"{n:3} rows: aleatoric {parts['aleatoric']:.4f}, epistemic {parts['epistemic']:.4f}")

    w = fit.idata["posterior"]["w"].values.reshape(-1, 2)
    weights.plot(*w.T, ".", color="#0072B2", ms=2, alpha=0.2)
    weights.plot(-0.3, 0.5, "k+", ms=12, label="truth")
    weights.set(
        title=f"after {n}" if n else "the prior", xlabel="intercept", xlim=(-2, 2), ylim=(-2, 2)
    )
    lines.plot(grid, fit.function_draws(grid, 20, seed=0).T, color="#0072B2", alpha=0.3)
    lines.plot(x[:n], y[:n], "k.")
    lines.set(xlabel="x", ylim=(-2, 2))
panels[0, 0].set(ylabel="slope")
panels[0, 0].legend()
panels[1, 0].set(ylabel="y")
figure.savefig("line_posterior.png")
