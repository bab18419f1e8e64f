"""The names that a model of your own needs, beside `uqzoo.Model`."""

from uqzoo.api.model import ClosedForm, Model, Plan

__all__ = ["ClosedForm", "Model", "Plan"]
