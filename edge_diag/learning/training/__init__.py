"""Automatic training: from recordings to a model, with every choice validated."""

from edge_diag.learning.training.inputs import apply_unit
from edge_diag.learning.training.options import TrainingOptions
from edge_diag.learning.training.summary import TrainingSummary
from edge_diag.learning.training.trainer import run_training

__all__ = ["TrainingOptions", "TrainingSummary", "apply_unit", "run_training"]
