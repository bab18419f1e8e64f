"""Two reasons for a 50% answer: classes that overlap, and a place where there are no data."""

import numpy as np
from matplotlib.figure import Figure

from uqzoo.models import GP

rng = np.random.default_rng(0)
left = np.arange(120) < 60
X = rng.normal(0, 1, (120, 2)) + np.outer(np.where(left, -1.2, 1.2), [1, 0])
fit = GP().fit(X, np.where(left, "left", "right"), seed=0)

places = {"in the overlap": [0, 0], "in empty space": [0, 9]}
for name, place in places.items():
    p = fit.predict([place]).proba()[0, 1]
    parts = fit.decompose([place], unit="bits").squeeze()
    split = f"aleatoric {parts['aleatoric']:.2f} bits, epistemic {parts['epistemic']:.2f} bits"
    print(f"{name}: P(right) {p:.2f}, {split}")

a, b = np.meshgrid(np.linspace(-6, 6, 30), np.linspace(-10, 10, 30))
parts = fit.decompose(np.column_stack([a.ravel(), b.ravel()]), unit="bits")
figure = Figure((10, 4.5), layout="constrained")
shades = {"aleatoric": "Oranges", "epistemic": "Blues"}
for (part, shade), axes in zip(shades.items(), figure.subplots(1, 2, sharey=True), strict=True):
    shading = axes.contourf(a, b, parts[part].values.reshape(a.shape), cmap=shade)
    axes.plot(*X[left].T, "o", color="black", ms=3)
    axes.plot(*X[~left].T, "^", mfc="white", mec="black", mew=0.6, ms=4)
    axes.set(title=f"{part} entropy", xlabel="x0", ylabel="x1")
    figure.colorbar(shading, label="bits")
figure.savefig("overlap_and_empty_space.png")
