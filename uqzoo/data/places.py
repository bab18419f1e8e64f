"""Longitude and latitude as points in space, between which distances are those of the globe."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.data import columns
from uqzoo.data.columns import refuse_rows

_RADIUS = 6371.0
AXES = ("km east", "km north", "km up")


@dataclass(frozen=True)
class Places:
    """The names of a longitude and a latitude, and the middle of the training rows, in radians."""

    longitude: str
    latitude: str
    middle: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def learnt(cls, frame: pd.DataFrame, longitude: str, latitude: str) -> "Places":
        """From the training rows."""
        x, y, z = np.nansum(_points(*np.radians(cls(longitude, latitude).degrees(frame).T)), axis=0)
        middle = float(np.arctan2(y, x)), float(np.arctan2(z, np.hypot(x, y)))
        return cls(longitude, latitude, middle)

    @property
    def names(self) -> tuple[str, str]:
        """The two columns."""
        return self.longitude, self.latitude

    def degrees(self, frame: pd.DataFrame) -> Array:
        """Rows x 2, checked. A missing value is NaN."""
        result = np.full((len(frame), 2), np.nan)
        for values, name, most in zip(result.T, self.names, (360, 90), strict=True):
            known = frame[name].notna().to_numpy()
            values[known] = columns.as_numbers(name, frame[name][known])
            remedy = "Places are a longitude and then a latitude, in degrees. Check their order."
            refuse_rows(name, values, np.abs(values) > most, remedy)
        return result

    def in_space(self, degrees: Array) -> Array:
        """Rows x `AXES`, from the middle."""
        lon, lat = self.middle
        quarter = np.pi / 2
        axes = _points(np.array([lon + quarter, lon, lon]), np.array([0, lat + quarter, lat]))
        return np.asarray(_RADIUS * (_points(*np.radians(degrees.T)) @ axes.T - [0, 0, 1]))


def _points(lon: Array, lat: Array) -> Array:
    height = np.sin(lat) + 0 * lon  # NaN if either coordinate is
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), height])
