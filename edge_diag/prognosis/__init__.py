"""Forecasts of the time until a degrading signal reaches a limit. Pure functions on arrays."""

from edge_diag.prognosis.forecast import Direction, Forecast, ForecastStatus, forecast_crossing

__all__ = ["Direction", "Forecast", "ForecastStatus", "forecast_crossing"]
