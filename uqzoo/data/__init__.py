"""A user's table as checked numbers, and all that is frozen from it."""

from uqzoo.data.rows import Data, Rows

__all__ = ["Data", "Rows"]
