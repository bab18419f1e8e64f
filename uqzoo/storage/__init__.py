"""Posteriors to files and back."""

from uqzoo.storage.manifest import describe

__all__ = ["describe"]
