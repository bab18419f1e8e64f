"""A model's program in its plain form, whose `pm.Data` are the inputs and the target."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.contract.form import Plain, program_of
from uqzoo.contract.spec import Spec, seen
from uqzoo.data.rows import Data, Rows


class Textbook(pm.Model, Plain):
    """The `pm.Model` that `build` returns, which also knows how a table becomes its data.

    Attributes
    ----------
    spec, table
        The model of the zoo, and the prepared rows, that it was written for.
    training, rows
        The rows that it observes, and the same with tensors for arrays.
    """

    def __init__(self, spec: Spec, table: Data) -> None:
        super().__init__(model=None)
        self.spec = spec
        self.table = table
        self.training = seen(spec, table)
        self.rows = _Tensors(self, self.training)
        #: By container, what gives its value at any rows.
        self._readers: dict[str, Callable[[Any], Array]] = {}
        self._moments: tuple[Any, Any] | None = None
        #: The variables that are no change of the user's.
        self._own: set[str] = set()

    @classmethod
    def of(cls, spec: Spec, table: Data) -> pm.Model:
        """The plain program. One that observes y by itself, as a user's may, is left as it is."""
        with cls(spec, table) as outer:
            spec.program(outer.training)  # a nested model adds its variables to this
        if "observed" not in outer._readers:
            return program_of(spec, outer.training)
        outer.coords["obs"] = None  # with labels, pm.set_data would ask for new ones
        outer.set_dim("obs", len(outer.training))  # only a fused program merges repeated rows
        outer._own = set(outer.named_vars)
        return outer

    def data_for(self, X: Any) -> dict[str, Array]:
        """The values for `pm.set_data` that make the program predict other rows.

        Text, dates and missing cells are encoded as in training. The container `observed` is left
        as it is, and no new row is censored, except at the model's `bounds`.

        Parameters
        ----------
        X
            A table with the training columns.

        Returns
        -------
        dict
            By the name of each `pm.Data`.

        Raises
        ------
        InputError
            If a row has a level of an effect that training lacked, or f is integrated out.

        Examples
        --------
        >>> program = Linear().build({"site": list("abab")}, [1.0, 3.1, 0.8, 2.9])
        >>> program.data_for({"site": ["b", "a"]})
        {'X': array([[1.],
               [0.]])}
        """
        if self._moments:
            raise InputError(
                "This model's function is integrated out, so rows that are set as its data would "
                "be drawn from its prior. Add them with program.conditional('y_new', X)."
            )
        return self._values_at(X)

    def conditional(self, name: str, X: Any) -> Any:
        """Add y at new rows, given the training rows, to a model whose function is integrated out.

        As with `pm.gp.Marginal.conditional`, call it after sampling, and pass `name` to
        `pm.sample_posterior_predictive` in `var_names`.

        Parameters
        ----------
        name
            That of the new variable.
        X
            A table with the training columns.

        Returns
        -------
        pytensor.tensor.TensorVariable
            The new variable.

        Examples
        --------
        >>> from uqzoo.models import GP
        >>> program = GP().build({"x": [0.0, 1.0, 2.0, 3.0]}, [0.1, 0.9, 1.0, 0.2])
        >>> program.conditional("y_new", {"x": [0.5, 4.0]})
        y_new
        """
        if not self._moments:
            raise InputError(
                "This model's rows are independent given its parameters. Predict others after "
                "pm.set_data(program.data_for(X))."
            )
        both = {
            self[key]: self[key].type.make_constant(np.concatenate([self[key].get_value(), values]))
            for key, values in self._values_at(X).items()
        }
        mean, covariance = graph_replace(list(self._moments), both, strict=False)
        size = len(self["observed"].get_value())
        lower = pt.linalg.cholesky(covariance[:size, :size])
        cross = pt.linalg.solve_triangular(lower, covariance[:size, size:], lower=True)
        scores = pt.linalg.solve_triangular(lower, self["observed"] - mean[:size], lower=True)
        with self:
            rest = covariance[size:, size:] - cross.T @ cross
            variable = pm.MvNormal(name, mean[size:] + scores @ cross, cov=rest)
        self._own.add(name)
        return variable

    @property
    def is_unchanged(self) -> bool:
        """Whether it still has the variables and the data that it was written with."""
        has_own_variables = "X" in self._readers and self._own == set(self.named_vars)
        return has_own_variables and all(
            np.array_equal(self[name].get_value(), read(self.training))
            for name, read in self._readers.items()
        )

    def _values_at(self, X: Any) -> dict[str, Array]:
        if "X" not in self._readers:
            raise InputError(
                f"{type(self.spec).__name__} holds its inputs in a way of its own. Give their "
                "values to pm.set_data yourself."
            )
        schema = self.training.schema
        rows = schema.encode(X)
        for effect, codes in zip(schema.effects, rows.levels.T, strict=True):
            if (codes < 0).any():
                raise InputError(
                    f"The program has no effect for {(codes < 0).sum()} of these rows' levels of "
                    f"{effect.name!r}. Predict new levels with uqzoo.from_pymc(program, idata)."
                )
        return {
            name: np.asarray(read(rows), self[name].dtype)
            for name, read in self._readers.items()
            if name != "observed"
        }

    # What the models and the families call, as they write it

    def container(self, name: str, read: Callable[[Any], Array], *dims: str) -> Any:
        """The `pm.Data` that holds what `read` takes from each row. It is made at its first use."""
        if name not in self._readers:
            self._readers[name] = read
            pm.Data(name, read(self.training), dims=("obs", *dims))
        return self[name]

    def target(self) -> Any:
        """The container of y."""
        counted = self.training.schema.support.counted
        return self.container(
            "observed", lambda data: data.y.astype(np.int64) if counted else data.y
        )

    def observe(self, y: Any) -> None:
        """Observe the target through an unnamed distribution."""
        pm.modelcontext(None).register_rv(y, "y", observed=self.target(), dims=("obs",))

    def note_moments(self, mean: Any, covariance: Any) -> None:
        """Say that the rows are jointly Gaussian, which `conditional` then uses."""
        self._moments = mean, covariance


class _Tensors:
    """Stands in for `Data`. What is known of each row comes from a container."""

    def __init__(self, program: Textbook, data: Data) -> None:
        self._program = program
        self.schema = data.schema
        self.state = data.state
        self.n_classes = data.n_classes
        self.n_logits = data.n_logits

    @cached_property
    def x(self) -> Any:
        self._program.add_coord("input", self.schema.features)
        return self._program.container("X", lambda rows: rows.x, "input")

    @cached_property
    def z(self) -> Any:
        return self.schema.standardised(self.x)

    @cached_property
    def levels(self) -> Any:
        def index(k: int) -> Any:
            # PyMC and netCDF both read these characters in a name as a path.
            name = re.sub("[/:]", "_", f"{self.schema.effects[k].name}_index")
            return self._program.container(name, lambda rows: rows.levels[:, k])

        return pt.stack([index(k) for k in range(len(self.schema.effects))], axis=1)

    @cached_property
    def missing(self) -> Any:
        self._program.add_coord("column", [column.name for column in self.schema.columns])
        return self._program.container("missing", lambda rows: rows.missing * 1.0, "column")

    def _per_row(self, key: str, default: float) -> Any:
        def read(rows: Rows) -> Array:
            return rows.per_row[key]

        is_given = key in self.schema.observation.row_columns
        return self._program.container(key, read) if is_given else np.float64(default)

    error = property(lambda self: self._per_row("error", 0))
    exposure = property(lambda self: self._per_row("exposure", 1))
    trials = property(lambda self: self._per_row("trials", 1))
    weight = property(lambda self: self._per_row("weight", 1))
