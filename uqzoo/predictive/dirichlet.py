"""Class probabilities that are themselves uncertain: π ~ Dirichlet(α), and y ~ Categorical(π)."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array
from uqzoo.predictive.families import Categorical, take_rows
from uqzoo.predictive.mixture import ClassMixture, Parts


@dataclass(frozen=True)
class Dirichlet(Categorical):
    """`log_p` is the log of the mean of π. `precision` is α₀ = Σα, as rows x draws x 1."""

    precision: Array

    @classmethod
    def from_concentrations(cls, alpha: Array) -> "Dirichlet":
        """From α, as rows x draws x classes."""
        precision = alpha.sum(axis=2, keepdims=True)
        return cls(np.log(alpha / precision), precision)

    def variances(self) -> Array:
        """The variance of each class's probability."""
        p = self.mean()
        return np.asarray(p * (1 - p) / (self.precision + 1))

    def information(self) -> Array:
        """Each class's term of the mutual information of y and π: p (ψ(α+1) - ψ(α₀+1) - ln p)."""
        p = self.mean()
        whole = special.digamma(self.precision + 1)
        return np.maximum(p * (special.digamma(p * self.precision + 1) - whole - self.log_p), 0.0)

    def drawn(self, rng: np.random.Generator) -> Categorical:
        """One π for each row and draw. Rows share their random numbers, so like rows stay alike."""
        levels = rng.uniform(2**-53, 1, self.log_p.shape[1:])
        gammas = special.gammaincinv(self.mean() * self.precision, levels)
        return Categorical.from_logits(np.log(gammas))

    def mixed(self, shares: Array) -> "DirichletMixture":
        return DirichletMixture(self, shares)


@dataclass(frozen=True)
class DirichletMixture(ClassMixture):
    """What a Dirichlet leaves open about the probabilities counts as epistemic."""

    components: Dirichlet

    def take(self, index: Array) -> "DirichletMixture":
        return DirichletMixture(take_rows(self.components, index), self.shares[index])

    def _moved(self, parts: Parts, spread: Array) -> Parts:
        part = self._total(spread)
        return parts | {
            "aleatoric": parts["aleatoric"] - part,
            "epistemic": parts["epistemic"] + part,
        }

    def variance(self) -> Parts:
        return self._moved(super().variance(), self.components.variances())

    def entropy(self) -> Parts:
        return self._moved(super().entropy(), self.components.information())
