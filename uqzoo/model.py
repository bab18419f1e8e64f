"""The names that a model of your own needs."""

from uqzoo.api.model import Model
from uqzoo.contract.spec import ClosedForm, Plan

__all__ = ["ClosedForm", "Model", "Plan"]
