"""A forecast as text and as JSON."""

from edge_diag.common.formatting import format_duration, format_number, join_names
from edge_diag.common.timestamps import format_clock_time
from edge_diag.prognosis import ForecastStatus
from edge_diag.prognosis.recordings import SignalForecast
from edge_diag.recordings.recording import Recording


def build_forecast_json(result: SignalForecast) -> dict[str, object]:
    forecast = result.forecast
    return {
        "remaining_s": forecast.remaining_s,
        "low_s": forecast.low_s,
        "high_s": forecast.high_s,
        "status": forecast.status.value,
        "direction": forecast.direction,
        "running_signal": result.running_signal,
        "load_signals": list(result.load_signals),
    }


def _format_outcome(result: SignalForecast, limit: float, recording: Recording) -> list[str]:
    forecast, signal = result.forecast, result.signal
    side = "upper" if forecast.direction == "rising" else "lower"
    limit_text = f"the {side} limit of {format_number(limit)}"
    beyond_horizon = f"more than {format_duration(forecast.horizon_s)}"
    if forecast.status is ForecastStatus.CROSSED:
        return [f"{signal} has already reached {limit_text}."]
    if forecast.status is ForecastStatus.NO_TREND:
        return [f"{signal} has no trend towards {limit_text}."]
    if forecast.remaining_s is None:
        lines = [f"{signal} is {forecast.direction}, but {limit_text} is {beyond_horizon} away."]
    else:
        assert recording.time_s is not None
        crossing = format_clock_time(
            round(recording.time_s[-1] + forecast.remaining_s), recording.clock
        )
        remaining = format_duration(forecast.remaining_s)
        lines = [f"{signal} reaches {limit_text} in {remaining}, at about {crossing}."]
    if forecast.low_s is not None:
        high = beyond_horizon if forecast.high_s is None else format_duration(forecast.high_s)
        lines.append(f"80 % interval: {format_duration(forecast.low_s)} to {high}.")
    return lines


def format_forecast(result: SignalForecast, limit: float, recording: Recording) -> str:
    """Return the outcome, followed by a line for each correction that was applied."""
    lines = _format_outcome(result, limit, recording)
    lines.append(f"Last value while running: {format_number(result.forecast.last_value)}.")
    if result.running_signal:
        lines.append(f"Standby rows excluded: {result.running_signal} near zero.")
    if result.load_signals:
        lines.append(f"Corrected for load: {join_names(result.load_signals)}.")
    if result.forecast.reset_time_s is not None:
        reset_time = format_clock_time(result.forecast.reset_time_s, recording.clock)
        lines.append(f"Rows before {reset_time} excluded: the signal recovered, as after a repair.")
    return "\n".join(lines)
