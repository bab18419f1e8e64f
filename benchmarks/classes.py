"""Log loss and accuracy on scikit-learn's tables of classes, beside two peers at their defaults.

Each split trains on two thirds of the rows, or on at most 375, and tests on the rest.
"""

import warnings
from typing import Any

import numpy as np
from catboost import CatBoostClassifier
from common import clock, parser, show
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import uqzoo
from uqzoo.models import BNN

TABLES = ("iris", "wine", "breast_cancer", "digits")
MODELS = ("bnn", "catboost", "logistic")


def probabilities(model: str, X: Any, y: Any, X_test: Any, seed: int) -> Any:
    """Test rows x classes."""
    if model == "bnn":
        fit = BNN(task="classification").fit(X, y, seed=seed, cores=1, progress=False)
        return np.asarray(fit.predict(X_test).proba())
    if model == "catboost":
        peer = CatBoostClassifier(
            random_seed=seed, thread_count=1, verbose=False, allow_writing_files=False
        )
    else:
        peer = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return peer.fit(X, y).predict_proba(X_test)


def scores(model: str, X: Any, y: Any, split: int) -> tuple[float, float, float]:
    """Log loss, accuracy and CPU seconds."""
    X, X_test, y, y_test = train_test_split(
        X, y, train_size=min(2 * len(y) // 3, 375), stratify=y, random_state=split
    )
    with clock() as time:
        found = probabilities(model, X, y, X_test, split)
    return log_loss(y_test, found), np.mean(found.argmax(axis=1) == y_test), time["cpu_seconds"]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    arguments.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    arguments.add_argument("--splits", type=int, default=3)
    options = arguments.parse_args()
    warnings.simplefilter("ignore", uqzoo.TrustWarning)  # each fit is measured as it comes
    for name in options.tables:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        for model in options.models:
            each = [scores(model, X, y, split) for split in range(options.splits)]
            loss, accuracy, cpu = np.mean(each, axis=0)
            show(f"{name} {model}", log_loss=loss, accuracy=accuracy, cpu=cpu)
