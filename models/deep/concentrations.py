"""A network whose outputs are a Dirichlet's concentrations: its likelihood and its loss, compiled.

α = 1 + exp(REACH tanh(output / REACH)), so that a low output is the flat Dirichlet.
"""

from math import lgamma
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.models.bnn.kernels import outputs, pulled_back
from uqzoo.native.elementary import exp, kernel, log, tanh

REACH = 15.0


def concentrations(top: Any) -> Any:
    """α, from an array or a tensor of outputs."""
    return 1 + np.exp(REACH * np.tanh(top / REACH))


@kernel
def _concentrations(weights: Array, z: Array, sizes: Array, activation: int) -> tuple[Array, Array]:
    """α as rows x classes, and its derivative by each output."""
    alpha = outputs(weights.reshape(1, -1), z, sizes, activation).reshape(-1)
    slope = np.empty(len(alpha))
    for i in range(len(alpha)):
        squeezed = tanh(alpha[i] / REACH)
        excess = exp(REACH * squeezed)
        alpha[i] = 1 + excess
        slope[i] = excess * (1 - squeezed**2)
    return alpha.reshape(len(z), -1), slope.reshape(len(z), -1)


@kernel
def _polygammas(x: float) -> tuple[float, float]:
    """ψ(x) and ψ'(x) for x ≥ 1, by recurrence up to x + 8 and the asymptotic series there."""
    first = 0.0
    second = 0.0
    for k in range(8):
        first = first - 1 / (x + k)
        second = second + 1 / (x + k) ** 2
    t = 1 / (x + 8)
    s = t * t
    first += log(x + 8) - t / 2 - s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s / 240)))
    second += t + s / 2 + t * s * (1 / 6 - s * (1 / 30 - s * (1 / 42 - s / 30)))
    return first, second


@kernel
def log_likelihood(
    weights: Array, y: Array, z: Array, sizes: Array, options: Array
) -> tuple[float, Array]:
    """Σ ln(α_y / α₀) and its gradient. `options` has the activation."""
    alpha, slope = _concentrations(weights, z, sizes, options[0])
    total = 0.0
    for i in range(len(z)):
        label = int(y[i])
        alpha_0 = alpha[i].sum()
        total += log(alpha[i, label] / alpha_0)
        for k in range(alpha.shape[1]):
            by_label = 1 / alpha[i, k] if k == label else 0.0
            slope[i, k] *= by_label - 1 / alpha_0
    return total, pulled_back(weights, z, sizes, options[0], slope)


@kernel
def remainder(
    weights: Array, y: Array, flatness: Array, z: Array, sizes: Array, options: Array
) -> tuple[float, Array]:
    """Σ E ln π_y - ln E π_y over the first rows, less Σ flatness KL(α ‖ flat) over them all."""
    alpha, slope = _concentrations(weights, z, sizes, options[0])
    total = 0.0
    classes = alpha.shape[1]
    for i in range(len(z)):
        label = int(y[i]) if i < len(y) else -1
        alpha_0 = alpha[i].sum()
        digamma_0, trigamma_0 = _polygammas(alpha_0)
        divergence = lgamma(alpha_0) - lgamma(classes) - (alpha_0 - classes) * digamma_0
        for k in range(classes):
            alpha_k = alpha[i, k]
            digamma, trigamma = _polygammas(alpha_k)
            divergence += (alpha_k - 1) * digamma - lgamma(alpha_k)
            by_alpha = flatness[i] * ((alpha_0 - classes) * trigamma_0 - (alpha_k - 1) * trigamma)
            if label >= 0:
                by_alpha += 1 / alpha_0 - trigamma_0
            if k == label:
                total += digamma - digamma_0 - log(alpha_k / alpha_0)
                by_alpha += trigamma - 1 / alpha_k
            slope[i, k] *= by_alpha
        total -= flatness[i] * divergence
    return total, pulled_back(weights, z, sizes, options[0], slope)
