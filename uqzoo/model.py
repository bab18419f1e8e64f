"""The names that a model of your own needs."""

from uqzoo.api.model import Model
from uqzoo.contract.plan import Plan
from uqzoo.contract.spec import ClosedForm

__all__ = ["ClosedForm", "Model", "Plan"]
