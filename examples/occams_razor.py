"""Occam's razor: more terms always raise the likelihood, but the evidence charges for them."""

import numpy as np

import uqzoo
from uqzoo.diagnostics import plot_occam

rng = np.random.default_rng(0)
x = rng.uniform(-2, 2, 40)
y = x**3 - 2 * x + rng.normal(0, 0.4, 40)

table = uqzoo.compare_degrees(x, y)
print(table.round(2).to_string())
print(f"The evidence peaks at degree {table.attrs['best']}. The data are cubic.")
plot_occam(table).savefig("occams_razor.png")
