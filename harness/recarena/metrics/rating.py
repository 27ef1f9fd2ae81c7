"""Errors of predicted ratings, pooled over the rated test rows."""

import math

import numpy as np

from recarena.metrics.base import Metric, Predictions


class MAE(Metric):
    """The mean absolute error."""

    needs = "ratings"
    higher_is_better = False
    bounds = (0, math.inf)

    def per_query(self, answers: Predictions) -> np.ndarray:
        return np.abs(answers.predicted - answers.actual)


class RMSE(MAE):
    """The root mean squared error."""

    def per_query(self, answers: Predictions) -> np.ndarray:
        return (answers.predicted - answers.actual) ** 2

    def transform(self, mean: np.ndarray) -> np.ndarray:
        return np.sqrt(mean)
