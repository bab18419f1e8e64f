"""A compiled score's code inside a PyMC program, which may be sent to another process."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import numba_funcify, numba_njit

from uqzoo.families.dispatch import Score, code_of


class ScoreCode(Op):
    """Looks the code up in the process that runs the graph, since it is an address."""

    __props__ = ("score",)

    def __init__(self, score: Score) -> None:
        self.score = score

    def make_node(self, data: Any) -> Any:
        return Apply(self, [data], [pt.lvector()])

    def perform(self, node: Any, inputs: Sequence[Any], outputs: Sequence[list[Any]]) -> None:
        outputs[0][0] = np.array([code_of(self.score)], dtype=np.int64)


@numba_funcify.register(ScoreCode)
def _compile_code(op: ScoreCode, **_: Any) -> Any:
    """With no key, PyTensor keeps none of this on disk."""
    code = code_of(op.score)
    return numba_njit(lambda data: np.full(1, code, np.int64))


def code_in_program(score: Score) -> Any:
    """The code as a vector of one integer. It depends on data, so it never becomes a constant."""
    return ScoreCode(score)(pytensor.shared(np.zeros(1, np.int64)))
