"""What a data scientist would try: a classifier on raw or window features, then an HMM filter.

Run as a script, it is the usual file-to-file job: `diagnosis_peers MODEL.pkl IN.csv OUT.csv`.
"""

import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

SELF_TRANSITION = 0.999
WINDOWS = (5, 30)


def compute_window_features(values):
    frame = pd.DataFrame(values)
    parts = [frame]
    for rows in WINDOWS:
        window = frame.rolling(rows, min_periods=1)
        mean = window.mean()
        parts += [mean, window.std().fillna(0), mean.diff(rows).fillna(0)]
    return np.hstack(parts)


def compute_short_features(values):
    """Few enough for QDA to fit to short recordings."""
    window = pd.DataFrame(values).rolling(WINDOWS[0], min_periods=1)
    return np.hstack([window.mean(), window.std().fillna(0)])


FEATURES = {
    "raw": np.asarray,
    "short windows": compute_short_features,
    "windows": compute_window_features,
}


def build_classifiers():
    from lightgbm import LGBMClassifier
    from sklearn import discriminant_analysis as da
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    estimators = {
        "LDA": da.LinearDiscriminantAnalysis(),
        "QDA": da.QuadraticDiscriminantAnalysis(reg_param=1e-4, tol=1e-12),
        "Random forest": RandomForestClassifier(60, max_samples=0.3, random_state=0),
        "LightGBM": LGBMClassifier(
            n_estimators=60, max_bin=63, colsample_bytree=0.3, n_jobs=1, verbose=-1
        ),
        "MLP": MLPClassifier((64, 64), max_iter=40, random_state=0),
    }
    return {
        name: make_pipeline(StandardScaler(), estimator) for name, estimator in estimators.items()
    }


def fit_classifier(classifier, features, labels):
    with warnings.catch_warnings(action="ignore"):  # the MLP is stopped before it converges
        return classifier.fit(features, labels)


def build_transition_matrix(states):
    return np.where(np.eye(states), SELF_TRANSITION, (1 - SELF_TRANSITION) / (states - 1))


def main(model, source, output):
    from hmmlearn.base import BaseHMM

    class PrecomputedHmm(BaseHMM):
        def _compute_log_likelihood(self, scores):
            return scores

    classifier, signals, states = pickle.loads(Path(model).read_bytes())
    table = pd.read_csv(source)
    probabilities = classifier.predict_proba(compute_window_features(table[signals]))
    hmm = PrecomputedHmm(len(states))
    hmm.startprob_, hmm.transmat_ = (
        np.full(len(states), 1 / len(states)),
        build_transition_matrix(len(states)),
    )
    path = hmm.predict(np.log(probabilities + 1e-4))
    confidence = probabilities[np.arange(len(path)), path].round(3)
    result = {"time": table["time"], "state": np.array(states)[path], "confidence": confidence}
    pd.DataFrame(result).to_csv(output, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
