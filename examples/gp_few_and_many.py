"""More points shrink a GP's epistemic uncertainty where they lie, and leave the noise as it is."""

import numpy as np
from matplotlib.figure import Figure

from uqzoo.models import GP

rng = np.random.default_rng(0)
x = rng.uniform(0, 10, 100)
y = np.sin(x) + rng.normal(0, 0.2, 100)
grid = np.linspace(0, 13, 200)

figure = Figure((11, 4), layout="constrained")
panels = figure.subplots(1, 2, sharey=True)
for n, axes in zip((12, 100), panels, strict=True):
    fit = GP().fit(x[:n], y[:n], seed=0)
    parts = fit.decompose(grid[grid <= 10]).mean()
    print(f"{n:3} rows: aleatoric {parts['aleatoric']:.3f}, epistemic {parts['epistemic']:.3f}")

    with_noise = fit.predict(grid)
    function = fit.predict(grid, noise=False)
    axes.fill_between(grid, *with_noise.interval(0.9), color="#F3CF80", label="90%, with noise")
    axes.fill_between(grid, *function.interval(0.9), color="#80B9D9", label="90%, the function")
    axes.plot(grid, np.sin(grid), "k--", lw=1, label="truth")
    axes.plot(x[:n], y[:n], "k.")
    axes.set(title=f"{n} points", xlabel="x")
panels[0].set(ylabel="y")
panels[1].legend(loc="lower left")
figure.savefig("gp_few_and_many.png")
