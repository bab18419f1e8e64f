"""Fisher information: the sharper the likelihood's peak, the smaller the confidence region."""

import numpy as np
from matplotlib.figure import Figure

from uqzoo.models import MLE

rng = np.random.default_rng(0)
x = rng.uniform(0, 2, 160)
y = -0.3 + 0.5 * x + rng.normal(0, 0.2, 160)
intercepts = np.linspace(-1, 0.3, 120)
slopes = np.linspace(0, 1.1, 120)

figure = Figure((11, 3.8), layout="constrained")
panels = figure.subplots(1, 3, sharey=True)
for n, axes in zip((10, 40, 160), panels, strict=True):
    estimate = MLE().fit({"x": x[:n]}, y[:n], seed=0).estimate
    information = estimate.fisher_information.loc["x", "x"]
    error = estimate.std_errors["x"]
    print(f"{n:3} rows: the slope has information {information:.0f}, standard error {error:.3f}")

    drop = estimate.profile("intercept", "x", intercepts, slopes) - estimate.log_likelihood
    shading = axes.contourf(intercepts, slopes, drop, np.arange(-12, 1), cmap="Blues")
    axes.plot(*estimate.ellipse("intercept", "x", 0.95).T, "k", label="95% region")
    axes.plot(-0.3, 0.5, "+", color="#E69F00", ms=12, mew=2, label="truth")
    axes.set(title=f"{n} rows", xlabel="intercept")
panels[0].set(ylabel="slope")
panels[-1].legend()
figure.colorbar(shading, label="log likelihood, from its peak")
figure.savefig("fisher_information.png")
