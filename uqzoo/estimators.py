"""Any model of the zoo, or the automatic run, as a scikit-learn estimator."""

from dataclasses import fields, replace
from itertools import chain, count
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import uqzoo
from uqzoo.api.blend import Blend
from uqzoo.api.fit import Fit
from uqzoo.api.model import Model
from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, SamplingError, did_you_mean, listed
from uqzoo.base.labels import fold
from uqzoo.base.parallel import Executor
from uqzoo.contract.spec import Method, SamplerName, Task
from uqzoo.data.frames import as_frame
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
        sampler: SamplerName = "uqzoo",
        draws: int | None = None,
        tune: int | None = None,
        chains: int | None = None,
        cores: int | None = None,
        extend: bool = True,
        progress: bool = False,
        drop_missing: bool = False,
        fill_missing: bool = False,
        count_copies: bool = False,
        max_rows: int | None = None,
        executor: Executor | None = None,
        random_state: Any = None,
    ) -> None:
        self.model = model
        self.method = method
        self.sampler = sampler
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.cores = cores
        self.extend = extend
        self.progress = progress
        self.drop_missing = drop_missing
        self.fill_missing = fill_missing
        self.count_copies = count_copies
        self.max_rows = max_rows
        self.executor = executor
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = bool(self.fill_missing)
        return tags

    def __sklearn_clone__(self) -> Self:
        """An unfitted copy. An executor cannot be copied, so it is shared."""
        params = self.get_params(deep=False)
        executor = params.pop("executor")
        copies = {name: clone(value, safe=False) for name, value in params.items()}
        return type(self)(**copies, executor=executor)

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
            self,
            _unmasked(X),
            reset=reset,
            ensure_min_samples=MIN_ROWS if reset else 1,
            ensure_all_finite=not (self.fill_missing or (reset and self.drop_missing)),
        )

    def _target(self, y: Any) -> Any:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        return column_or_1d(_unmasked(y), warn=True)

    def _weights(self, sample_weight: Any, y: Array) -> Array | None:
        if sample_weight is None:
            return None
        if getattr(self.model, "weight_column", None):
            raise InputError("The model has a weight_column. Leave that or sample_weight out.")
        weights = np.asarray(_unmasked(sample_weight), dtype=float)
        if weights.shape != (len(y),):
            raise InputError(
                f"sample_weight has the shape {weights.shape}. Give {len(y)} numbers, one a row."
            )
        return weights

    def _fit(self, X: Any, y: Any, weights: Array | None, task: Task) -> Self:
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        options = self.get_params(deep=False) | {"seed": seed}
        del options["model"], options["random_state"]
        if not self._is_automatic():
            self.result_ = None
            model = replace(self._model(), task=task)
            if weights is not None:
                if "weight_column" not in _options(model):
                    raise InputError(f"{model!r} takes no sample_weight. Repeat the rows.")
                X, name = _with_column(as_frame(X)[0], weights, "sample_weight")
                model = replace(model, weight_column=name)  # type: ignore[call-arg]
            self.fit_: Fit | Blend = model.fit(X, y, **options)
            return self
        if (options.pop("sampler"), options.pop("max_rows")) != ("uqzoo", None):
            raise InputError(
                'model="auto" chooses the sampler and the rows. Leave sampler and max_rows out, or '
                "give a model, such as GP()."
            )
        inputs = _as_inputs(X)
        table, target = _with_column(inputs, y, "y")
        if weights is not None:
            table, options["weight_column"] = _with_column(table, weights, "sample_weight")
        # The run fills what it does not drop, and leaves out the rows that have no target.
        may_fill = options.pop("fill_missing")
        if not self.drop_missing:
            _refuse_missing(table[[target]], "Pass drop_missing=True to drop those rows.")
        if not (self.drop_missing or may_fill):
            _refuse_missing(inputs, "Pass fill_missing=True, or drop_missing=True.")
        options["drop_missing"] = self.drop_missing and not may_fill
        result = uqzoo.run(table, target=target, features=list(inputs), task=task, **options)
        if result.best is None:
            raise SamplingError(str(result.answer or result.comparison.attrs["verdict"]))
        self._columns = list(inputs)
        self.result_ = result
        self.fit_ = result.best
        return self

    def _predictive(self, X: Any) -> Predictive:
        check_is_fitted(self, "fit_")
        if self.result_ is not None:
            # scikit-learn has checked any names, and otherwise matches columns by position.
            inputs = _as_inputs(self._inputs(X, reset=False))
            if not self.fill_missing:
                _refuse_missing(inputs, "Fill them, or fit again with fill_missing=True.")
            rows = inputs.set_axis(self._columns, axis=1)
            return self.result_.predict(rows, progress=self.progress)
        observation = self.fit_.data.schema.observation
        known = list(getattr(self, "feature_names_in_", ()))
        for name, value in ((observation.censored_column, False), (observation.weight_column, 1)):
            if name in known and hasattr(X, "assign") and name not in X:  # new rows need neither
                X = X.assign(**{str(name): value}).filter(items=known)
        return self.fit_.predict(self._inputs(X, reset=False), progress=self.progress)


class Regressor(RegressorMixin, _Estimator):
    """A model of the zoo as a scikit-learn regressor.

    Parameters
    ----------
    model
        The specification, by default `Linear()`. A search reaches its options as `model__degree`.
        With `"auto"`, `uqzoo.run` fits several models, and the one that it recommends predicts.
    method, draws, tune, chains, cores, extend, drop_missing, fill_missing, count_copies, executor
        As for `Model.fit`.
    sampler, max_rows
        Likewise, but not with `"auto"`.
    progress
        Whether to show progress. Here it is off by default.
    random_state
        The seed, or a `RandomState` to draw one from. By default, NumPy's global one is used.

    Attributes
    ----------
    fit_ : Fit or Blend
        The whole fit, for its health, decomposition and report.
    result_ : Result or None
        With `model="auto"`, the whole run, for its answer and comparison.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> from uqzoo.estimators import Regressor
    >>> estimator = Regressor(Polynomial(), method="exact", random_state=0)
    >>> GridSearchCV(estimator, {"model__degree": [1, 2]}, cv=2).fit(X, y).best_params_
    {'model__degree': 2}
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the posterior. A row counts `sample_weight` times, so do not normalise those."""
        X = self._inputs(X, reset=True)
        y = self._target(y)
        return self._fit(X, y, self._weights(sample_weight, y), "regression")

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
    fit_ : Fit or Blend
        The whole fit, for its health, decomposition and report.
    result_ : Result or None
        With `model="auto"`, the whole run, for its answer and comparison.
    classes_ : numpy.ndarray
        The labels, in the order of `predict_proba`'s columns.

    Examples
    --------
    >>> from uqzoo.estimators import Classifier
    >>> from uqzoo.models import MLE
    >>> Classifier(MLE(), random_state=0).fit(X, labels).predict(X_new).tolist()
    ['low', 'high']
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the posterior. Numbers in `y` are labels, and a row counts `sample_weight` times."""
        X = self._inputs(X, reset=True)
        y = self._target(y)
        known = ~pd.isna(y)
        labels = pd.Series(y[known]).infer_objects().to_numpy() if not known.all() else y
        check_classification_targets(labels)
        classes = np.unique(labels)
        weights = self._weights(sample_weight, y)
        if len(classes) < 2:
            raise InputError("y holds only one class. Give rows of two or more.")
        if weights is not None and len(np.unique(labels[weights[known] != 0])) == 1:
            raise InputError("Only one class has any weight. Give rows of two or more.")
        if self._is_automatic():
            # The run would merge labels that differ only in case, and take "NA" as missing.
            y = np.full(len(y), np.nan)
            y[known] = np.searchsorted(classes, labels)
        self._fit(X, y, weights, "classification")
        # A class may have lost all its rows to `drop_missing`, or to weights of zero.
        fitted = list(self.fit_.classes)
        positions = fitted if self._is_automatic() else pd.Index(classes).get_indexer(fitted)
        self.classes_ = classes[positions]
        return self

    def predict_proba(self, X: Any) -> Array:
        """The posterior predictive probabilities, rows x classes."""
        return self._predictive(X).proba()

    def predict(self, X: Any) -> Array:
        """The most probable label."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


def _as_inputs(X: Any) -> pd.DataFrame:
    """The inputs, with their text declared as labels, which the run then takes as they are."""
    inputs = as_frame(X)[0]
    text = [name for name, cells in inputs.items() if pd.api.types.infer_dtype(cells) == "string"]
    return inputs.astype(dict.fromkeys(text, "category"))


def _with_column(table: pd.DataFrame, values: Array, what: str) -> tuple[pd.DataFrame, str]:
    """The table with one more column, and its name: `what`, with a number if that is taken."""
    if len(values) != len(table):
        raise InputError(f"X has {len(table)} rows, but {what} has {len(values)}.")
    taken = set(map(fold, table.columns))
    names = chain([what], (f"{what}{number}" for number in count(1)))
    name = next(name for name in names if fold(name) not in taken)
    return table.assign(**{name: values}), name


def _refuse_missing(table: pd.DataFrame, remedy: str) -> None:
    incomplete = table.columns[table.isna().any()]
    if len(incomplete):
        raise InputError(f"There are missing values in {listed(incomplete)}. {remedy}")


def _unmasked(values: Any) -> Any:
    """scikit-learn would read what lies under a mask."""
    if np.ma.is_masked(values):
        raise InputError(f"{np.ma.count_masked(values)} values are masked. Fill or drop them.")
    return values


def _options(model: Model) -> list[str]:
    return [item.name for item in fields(model) if item.init]
