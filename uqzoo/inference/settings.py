"""What a user asked of a fit."""

import secrets
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from uqzoo.base.errors import InputError


@dataclass(frozen=True)
class Settings:
    """The method, the seed and any run lengths that were given. None leaves one to the model."""

    method: str
    seed: int
    draws: int | None = None
    tune: int | None = None
    chains: int | None = None
    cores: int | None = None
    #: Whether a default run that falls short may be continued.
    extend: bool = True
    #: The most rows that the likelihood may see.
    max_rows: int | None = None
    #: Whose NUTS ran: uqzoo's on the fused program, or `pm.sample` on the plain one.
    sampler: str = "uqzoo"

    @classmethod
    def chosen(cls, method: str, seed: Any, draws: Any, tune: Any, chains: Any, cores: Any) -> Self:
        """Check a user's settings, and choose a seed if there is none."""
        return cls(
            method,
            seed=secrets.randbits(31) if seed is None else _whole("seed", seed, 0),
            draws=None if draws is None else _whole("draws", draws, 4),
            tune=None if tune is None else _whole("tune", tune, 1),
            chains=None if chains is None else _whole("chains", chains, 1),
            cores=None if cores is None else _whole("cores", cores, 1),
        )

    @property
    def has_default_length(self) -> bool:
        """Whether the run's length was left to the model. Only such a run is ever continued."""
        return self.draws is None and self.tune is None

    def rng(self, purpose: str) -> np.random.Generator:
        """A random stream that depends only on the seed and on `purpose`."""
        return np.random.default_rng([self.seed, *purpose.encode()])


def _whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)
