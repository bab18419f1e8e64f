"""A network inside a program: its weights' priors, and its outputs, plain and compiled."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from uqzoo.base.arrays import Array
from uqzoo.contract.form import by_row, constant, is_plain
from uqzoo.contract.ops import Fused
from uqzoo.contract.priors import Prior, sized
from uqzoo.data.rows import Data
from uqzoo.families.shared.base import Signal, Variables, or_none
from uqzoo.models.bnn.embedding import Embedding
from uqzoo.models.bnn.kernels import log_likelihood, read_outputs
from uqzoo.models.bnn.layers import ACTIVATIONS
from uqzoo.models.bnn.scaling import GROUP, MEAN, SOURCE, TAIL, UNIT
from uqzoo.models.bnn.state import Architecture, network_inputs

_LOG_LIKELIHOOD = Fused(log_likelihood, differentiable=6)
_OUTPUT_SCALES = ("amplitude", "noise_variation", "lumpiness", "linearity")
#: Positions in the vector of learnt scales, which is (1, *_OUTPUT_SCALES, *gain).
_UNSCALED, _AMPLITUDE, _NOISE_VARIATION, _LUMPINESS, _LINEARITY, _FIRST_GAIN = range(6)
#: A heavy-tailed weight is this multiple of w + w³, for a standard normal w.
_HEAVY = 0.35

_ACTIVATIONS = {
    "tanh": pt.tanh,
    "relu": lambda v: pt.maximum(v, 0),
    "ramp": lambda v: (v + pt.sqrt(v**2 + 0.25)) / 2 - 0.25,
}


def network(weights: Any, z: Any, sizes: list[int], activation: str, linear: int = 0) -> Any:
    """The outputs, rows x outputs, in plain PyTensor operations. See `Architecture`."""
    values = z
    at = 0
    for layer, (inputs, units) in enumerate(pairwise(sizes)):
        if layer:
            values = _ACTIVATIONS[activation](values)
        biases = at + units * inputs
        # PyMC takes a second to infer the shapes of slices, and none for those of indices.
        matrix = weights[np.arange(at, biases).reshape(units, inputs).T]
        at = biases + units
        values = pt.dot(values, matrix) + weights[np.arange(biases, at)]
    if linear:
        path = weights[at + np.arange(linear * sizes[0]).reshape(linear, sizes[0]).T]
        values += pt.dot(z, pt.dot(path, np.eye(linear, sizes[-1])))
    return values


def shared_integers(values: list[int]) -> Any:
    """Integers that a kernel takes as data, so that one compiled program serves all values."""
    return pytensor.shared(np.array(values, dtype=np.int64))


class Weights(NamedTuple):
    """What the weights are made of, in a program. See `scaling`."""

    raw: Any
    tops: Any
    gain: Any
    relevance: Any
    layout: Any
    #: In a plain program, the variable `weights`, so that `pm.do` on that reaches y.
    named: Any = None

    def value(self) -> Any:
        """The weights, in plain PyTensor operations."""
        if self.named is not None:
            return self.named
        one = np.ones(1)
        mean, unit, group, source = (self.layout[row] for row in (MEAN, UNIT, GROUP, SOURCE))
        scale = pt.concatenate([one, self.tops, self.gain])[group.astype("int64")]
        relevance = pt.concatenate([one, self.relevance])[source.astype("int64")]
        return mean + unit * scale * relevance * (self.raw + self.layout[TAIL] * self.raw**3)


def signal(data: Data, weights: Weights, activation: str, varying: bool) -> Signal:
    """The network at the training rows. If `varying`, its second output scales the noise."""
    architecture = Architecture.read(data.state)
    sizes = architecture.sizes

    def plain(z: Any, shortcuts: Any, *parts: Any) -> tuple[Any, Any]:
        top = network(Weights(*parts).value(), z, sizes, activation, architecture.linear)
        return read_outputs(top, data, varying)

    def fused(
        values: Any, code: Any, y: Any, z: Any, shortcuts: Any, *parts: Any, terms: Any = None
    ) -> Any:
        *learnt, layout = parts
        options = shared_integers([ACTIVATIONS.index(activation), varying])
        options = pt.concatenate([options, shortcuts.astype("int64")])
        given = layout, code, y, z, shared_integers(sizes), options
        return _LOG_LIKELIHOOD.logp(*learnt, values, or_none(terms), *given)

    # Whether single precision will do, and the number of minibatches. Only a warm-up sets them.
    shortcuts = constant("shortcuts", np.array([0.0, 1.0]))
    z = by_row("inputs", data, lambda rows: network_inputs(rows.z, data.state))
    parts = [part for part in weights if part is not None]
    return Signal([z, shortcuts, *parts], plain, fused, sizes[-1])


def coords(data: Data) -> dict[str, Any]:
    """The program's dimensions."""
    architecture = Architecture.read(data.state)
    return {
        "obs": range(len(data)),
        "input": data.schema.features,
        "layer": range(1, len(architecture.hidden) + 1),
        "connection": range(architecture.n_weights),
    }


def scaled(data: Data, raw: Any, p: Variables, intercept: Any) -> Weights:
    """Add `weights` to the program, from standard normal ones and the scales of their priors."""
    layout = _layout(data, intercept)
    rows = layout.mean, layout.unit, layout.group, layout.source, layout.tail
    table = constant("layout", np.array(rows))
    tops = pt.stack([p.get(name, np.float64(1)) for name in _OUTPUT_SCALES])
    weights = Weights(raw, tops, p["gain"], _relevance(data, p), table)
    named = pm.Deterministic("weights", weights.value(), dims="connection")
    return weights._replace(named=named) if is_plain() else weights


def _relevance(data: Data, p: Variables) -> Any:
    """What multiplies each input, and then each of its `Embedding`'s features."""
    of_inputs = 1 / p["lengthscale"]
    embedding = Embedding.read(data.state)
    if embedding is None:
        return of_inputs
    of_steps = of_inputs * p["roughness"] * p["relative_roughness"]
    every = pt.concatenate([of_inputs, of_steps, p["logarithm_scale"], p["contrast_scale"][None]])
    n = len(data.schema.scale)
    of_contrasts = np.full(len(embedding.contrasts.means), 3 * n)
    own = np.r_[:n, n + embedding.steps.inputs, 2 * n + embedding.logs.inputs, of_contrasts]
    return every[constant("relevant", own)]


class _Layout(NamedTuple):
    """The priors of some weights. A scalar serves them all."""

    #: The fixed factor of each weight's prior sd.
    unit: Array
    #: The position of the learnt scale that multiplies it.
    group: Array | int
    #: The input or feature whose relevance multiplies it, counted from 1, or 0 for none.
    source: Array | int = 0
    mean: Array | float = 0.0
    #: The multiple of a standard normal's cube that is added to it.
    tail: Array | float = 0.0


def _from_inputs(data: Data, units: int, group: int) -> _Layout:
    """The prior of a matrix that joins the inputs and their features to so many `units`."""
    # The inputs are standardised, whereas lengthscales are in their own units.
    unit = data.schema.scale / np.sqrt(len(data.schema.scale))
    if embedding := Embedding.read(data.state):
        # An input's steps weigh the same together, however many they are.
        stepped = embedding.steps.inputs
        of_steps = unit[stepped] * 2 / np.sqrt(np.bincount(stepped)[stepped])
        of_ratios = np.full(embedding.n_features - len(stepped), len(unit) ** -0.5)
        unit = np.r_[unit, of_steps, of_ratios]
    return _Layout(np.tile(unit, units), group, np.tile(np.arange(1, len(unit) + 1), units))


def _layout(data: Data, intercept: Any) -> _Layout:
    """The prior of every weight, in the order in which the kernels hold them."""
    architecture = Architecture.read(data.state)
    (_, first_width), *later, (last_width, outputs) = pairwise(architecture.sizes)
    first = _from_inputs(data, first_width, _FIRST_GAIN)
    if Embedding.read(data.state):
        first = first._replace(unit=_HEAVY * first.unit, tail=1.0)
    parts = [first, _Layout(np.ones(first_width), _FIRST_GAIN)]
    for layer, (inputs, units) in enumerate(later, 1):
        parts.append(_Layout(np.full(units * inputs, inputs**-0.5), _FIRST_GAIN + layer))
        parts.append(_Layout(np.ones(units), _FIRST_GAIN + layer))

    targets = data.n_logits or 1
    groups = np.full(outputs, _LUMPINESS)
    groups[:targets] = _AMPLITUDE
    groups[targets : targets + 1] = _NOISE_VARIATION
    unit = np.full(outputs * last_width, last_width**-0.5)
    parts.append(_Layout(unit, np.repeat(groups, last_width)))

    is_learnt = isinstance(intercept, Prior)
    centre = intercept["mu"] if is_learnt else intercept
    spread = intercept["sigma"] if is_learnt else 0.0
    axes = [data.schema.logits or [data.schema.target]]
    centre = sized("intercept", centre, axes)
    parts.append(_Layout(sized("intercept", spread, axes), _UNSCALED, mean=centre))
    # The output that scales the noise has no bias of its own: noise_sd plays that part.
    parts.append(_Layout(np.where(groups[targets:] == _NOISE_VARIATION, 0.0, 1.0), _LUMPINESS))
    parts.append(_from_inputs(data, architecture.linear, _LINEARITY))

    columns = zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
    return _Layout(*(np.concatenate(column) for column in columns))
