"""General-purpose anomaly detectors, each fitted to standardised normal rows.

A detector's score is averaged over `SMOOTHING_ROWS`. Its threshold is the 99th percentile on the
last quarter of the training rows, to which it is not fitted.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.covariance import LedoitWolf
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPRegressor

SMOOTHING_ROWS = 10
MAX_FIT_ROWS = 5_000


def fit_pca(rows):
    pca = PCA(0.9, svd_solver="full").fit(rows)

    def compute_statistics(values):
        scores = pca.transform(values)
        t_squared = np.sum(scores**2 / pca.explained_variance_, axis=1)
        return np.array([t_squared, np.sum((values - pca.inverse_transform(scores)) ** 2, axis=1)])

    scales = compute_statistics(rows).mean(axis=1, keepdims=True) + 1e-9
    return lambda values: (compute_statistics(values) / scales).sum(axis=0)


def fit_mahalanobis(rows):
    covariance = LedoitWolf().fit(rows)
    return lambda values: np.sum(
        (centred := values - covariance.location_) @ covariance.precision_ * centred, axis=1
    )


def fit_isolation_forest(rows):
    forest = IsolationForest(n_estimators=50, random_state=0).fit(rows)
    return lambda values: -forest.score_samples(values)


def fit_neighbours(rows):
    index = NearestNeighbors(n_neighbors=5).fit(rows)
    return lambda values: index.kneighbors(values)[0].mean(axis=1)


def fit_autoencoder(rows):
    network = MLPRegressor(
        hidden_layer_sizes=(32, max(rows.shape[1] // 3, 2), 32), max_iter=60, random_state=0
    )
    with warnings.catch_warnings(action="ignore"):  # it is stopped before it converges
        network.fit(rows, rows)
    return lambda values: np.sum((values - network.predict(values)) ** 2, axis=1)


DETECTORS = {
    "PCA": fit_pca,
    "Mahalanobis": fit_mahalanobis,
    "Isolation forest": fit_isolation_forest,
    "Nearest neighbours": fit_neighbours,
    "Autoencoder": fit_autoencoder,
}


def flag_rows(fit_detector, training, test):
    """Return whether each row of the recordings `test` is in alarm."""
    rows = pd.DataFrame(np.vstack([run.values for run in training]))
    rows = rows.where(rows.abs() < 1e30)
    mean, deviation = rows.mean(), rows.std().replace(0, 1)

    def standardise(values):
        return ((pd.DataFrame(values) - mean) / deviation).fillna(0).clip(-1e6, 1e6).to_numpy()

    def compute_smoothed_scores(values):
        scores = pd.Series(detector(standardise(values)))
        return scores.rolling(SMOOTHING_ROWS, min_periods=1).mean().to_numpy()

    boundary = 3 * len(rows) // 4
    detector = fit_detector(standardise(rows[: boundary : boundary // MAX_FIT_ROWS + 1]))
    threshold = np.quantile(compute_smoothed_scores(rows[boundary:]), 0.99)
    return np.concatenate([compute_smoothed_scores(run.values) > threshold for run in test])
