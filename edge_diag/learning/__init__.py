"""Offline work: training, discovery, evaluation, tuning and reports."""
