"""Any model of the zoo, or the automatic run, as a scikit-learn estimator."""

from dataclasses import fields, replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import uqzoo
from uqzoo.api.model import Model
from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, SamplingError, did_you_mean
from uqzoo.contract.spec import Method, Task
from uqzoo.data.columns import as_frame
from uqzoo.data.training import MIN_ROWS
from uqzoo.models.linear.model import Linear
from uqzoo.predictive.distribution import Predictive

__all__ = ["Classifier", "Regressor"]


class _Estimator(BaseEstimator):
    def __init__(
        self,
        model: Model | Literal["auto"] | None = None,
        *,
        method: Method | None = None,
        draws: int | None = None,
        tune: int | None = None,
        chains: int | None = None,
        cores: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.model = model
        self.method = method
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.cores = cores
        self.random_state = random_state

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings and, if `deep`, the model's own options as `model__degree` and so on."""
        params: dict[str, Any] = super().get_params(deep=False)
        if deep and isinstance(self.model, Model):
            params |= {f"model__{name}": getattr(self.model, name) for name in _options(self.model)}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change settings. A model is immutable, so `model__degree=2` puts a copy in its place."""
        nested = {name for name in params if name.startswith("model__")}
        super().set_params(**{name: params[name] for name in params.keys() - nested})
        options = {name.removeprefix("model__"): params[name] for name in nested}
        if not options:
            return self
        if self._is_automatic():
            raise InputError('model="auto" has no options. Give a model, such as GP(), to set any.')
        model = self._model()
        known = _options(model)
        for name in options:
            if name not in known:
                raise InputError(f"{model!r} has no option {name!r}. {did_you_mean(name, known)}")
        self.model = replace(model, **options)
        return self

    def _is_automatic(self) -> bool:
        return isinstance(self.model, str) and self.model == "auto"

    def _model(self) -> Model:
        if not isinstance(self.model, Model | None):
            raise InputError(
                f'model must be a uqzoo model, such as GP(), or "auto", not {self.model!r}.'
            )
        return Linear() if self.model is None else self.model

    def _inputs(self, X: Any, *, reset: bool) -> Any:
        """A DataFrame passes as it is, so that its names, text and dates reach the model."""
        if hasattr(X, "columns"):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(
            self, _unmasked(X), reset=reset, ensure_min_samples=MIN_ROWS if reset else 1
        )

    def _target(self, y: Any) -> Any:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        return column_or_1d(_unmasked(y), warn=True)

    def _fit(self, X: Any, y: Any, task: Task) -> Self:
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        sampling: dict[str, Any] = {
            "seed": seed,
            "method": self.method,
            "draws": self.draws,
            "tune": self.tune,
            "chains": self.chains,
            "cores": self.cores,
            "progress": False,
        }
        if not self._is_automatic():
            self.result_ = None
            self.fit_ = replace(self._model(), task=task).fit(X, y, **sampling)
            return self
        table, target = _as_table(X, y)
        result = uqzoo.run(table, target=target, task=task, **sampling)
        if result.best is None:
            raise SamplingError(str(result.answer or result.comparison.attrs["verdict"]))
        self.result_ = result
        self.fit_ = result.best
        return self

    def _predictive(self, X: Any) -> Predictive:
        check_is_fitted(self, "fit_")
        if self.result_ is not None:
            return self.result_.predict(self._inputs(X, reset=False), progress=False)
        marks = self.fit_.data.schema.observation.censored_column
        if marks and hasattr(X, "assign") and marks not in X:  # new rows need no such column
            X = X.assign(**{marks: False}).filter(items=self.feature_names_in_)
        return self.fit_.predict(self._inputs(X, reset=False), progress=False)


class Regressor(RegressorMixin, _Estimator):
    """A model of the zoo as a scikit-learn regressor.

    Parameters
    ----------
    model
        The specification, by default `Linear()`. A search reaches its options as `model__degree`.
        With `"auto"`, `uqzoo.run` fits several models, and the one that it recommends predicts.
    method, draws, tune, chains, cores
        As for `Model.fit`.
    random_state
        The seed, or a `RandomState` to draw one from. By default, NumPy's global one is used.

    Attributes
    ----------
    fit_ : Fit
        The whole fit, for its health, decomposition and report.
    result_ : Result or None
        With `model="auto"`, the whole run, for its answer and comparison.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Find the posterior."""
        return self._fit(self._inputs(X, reset=True), self._target(y), "regression")

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The predictive mean and, on request, its standard deviation, noise included.

        Under a log transform y may have neither: the median is given, and `return_std` is refused.
        """
        predictive = self._predictive(X)
        if return_std:
            return predictive.mean(), predictive.std()
        return predictive.median() if predictive.logged else predictive.mean()


class Classifier(ClassifierMixin, _Estimator):
    """A model of the zoo as a scikit-learn classifier. Its parameters are those of `Regressor`.

    Attributes
    ----------
    fit_ : Fit
        The whole fit, for its health, decomposition and report.
    result_ : Result or None
        With `model="auto"`, the whole run, for its answer and comparison.
    classes_ : numpy.ndarray
        The labels, in the order of `predict_proba`'s columns.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Find the posterior. Numbers in `y` are taken as labels."""
        X = self._inputs(X, reset=True)
        y = self._target(y)
        check_classification_targets(y)
        classes = np.unique(y)
        if len(classes) < 2:
            raise InputError("y holds only one class. Give rows of two or more.")
        if self._is_automatic():
            # The run would merge labels that differ only in case, and take "NA" as missing.
            y = np.searchsorted(classes, y)
        self._fit(X, y, "classification")
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> Array:
        """The posterior predictive probabilities, rows x classes."""
        return self._predictive(X).proba()

    def predict(self, X: Any) -> Array:
        """The most probable label."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


def _as_table(X: Any, y: Array) -> tuple[pd.DataFrame, str]:
    """The inputs and the target as one table, and the target's name in it."""
    inputs = as_frame(X)[0]
    if len(y) != len(inputs):
        raise InputError(f"X has {len(inputs)} rows, but y has {len(y)}.")
    if pd.isna(y).any():
        raise InputError("y has missing values. Drop those rows.")
    target = "y"
    while target in inputs:
        target += "_"
    return inputs.assign(**{target: y}), target


def _unmasked(values: Any) -> Any:
    """scikit-learn would read what lies under a mask."""
    if np.ma.is_masked(values):
        raise InputError(f"{np.ma.count_masked(values)} values are masked. Fill or drop them.")
    return values


def _options(model: Model) -> list[str]:
    return [item.name for item in fields(model) if item.init]
