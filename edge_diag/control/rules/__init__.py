"""Mamdani rule bases: data types, file formats and inference."""
