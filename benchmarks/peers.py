"""Other libraries' Gaussian predictions, each from training rows and the rows to predict."""

from typing import Any

import numpy as np
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.model_selection import train_test_split


def _standardised(X: Any, X_test: Any) -> list[Any]:
    return [((rows - X.mean()) / X.std()).to_numpy() for rows in (X, X_test)]


def sklearn_gp(X: Any, y: Any, X_test: Any) -> Any:
    """scikit-learn's point estimate of the kernel that `GP` has."""
    train, test = _standardised(X, X_test)
    smooth = kernels.ConstantKernel() * kernels.Matern(np.ones(X.shape[1]), nu=2.5)
    model = GaussianProcessRegressor(smooth + kernels.WhiteKernel(0.1, (1e-8, 1)), normalize_y=True)
    return stats.norm(*model.fit(train, y).predict(test, return_std=True))


def ngboost(X: Any, y: Any, X_test: Any) -> Any:
    """With its defaults."""
    from ngboost import NGBRegressor

    booster = NGBRegressor(verbose=False, random_state=0).fit(X, y)
    return stats.norm(**booster.pred_dist(X_test).params)


def catboost(X: Any, y: Any, X_test: Any) -> Any:
    """Stopped at its best on a fifth of the training rows."""
    from catboost import CatBoostRegressor

    X, X_stop, y, y_stop = train_test_split(X, y, test_size=0.2, random_state=0)
    booster = CatBoostRegressor(
        loss_function="RMSEWithUncertainty", random_seed=0, silent=True, allow_writing_files=False
    )
    booster.fit(X, y, eval_set=(X_stop, y_stop), early_stopping_rounds=50)
    mean, variance = booster.predict(X_test).T
    return stats.norm(mean, np.sqrt(variance))


def gpboost(X: Any, y: Any, X_test: Any) -> Any:
    """A point estimate with 30 neighbours, and an exponential kernel with a range per input."""
    from gpboost import GPModel

    train, test = _standardised(X, X_test)
    model = GPModel(
        gp_coords=train,
        cov_function="matern_ard",
        cov_fct_shape=0.5,
        gp_approx="vecchia",
        num_neighbors=30,
    )
    model.fit(y=y.to_numpy() - y.mean())
    found = model.predict(gp_coords_pred=test, predict_var=True)
    return stats.norm(y.mean() + found["mu"], np.sqrt(found["var"]))


PEERS = {peer.__name__: peer for peer in (sklearn_gp, ngboost, catboost, gpboost)}
