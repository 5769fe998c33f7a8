"""Formats a service's status for a terminal."""

from edge_diag.service.status_client import AlarmStatus, ServiceStatus, TemplateStatus


def format_status(status: ServiceStatus) -> str:
    """Return `status` in two columns, with control characters replaced by spaces."""
    scan_summary = (
        f"{status.scans:,} done, {status.missed:,} skipped, {status.dropped:,} not published; "
        f"the last was {status.lateness_ms:.1f} ms late and took {status.duration_ms:.1f} ms"
    )
    rows = [
        ("Health", f"{status.health} (process {status.pid})"),
        ("Scans", f"STOPPED after {status.scans:,}" if status.stale else scan_summary),
        *((f"PLC {name}", text) for name, text in status.plcs.items()),
        ("History", status.history),
        *status.endpoints.items(),
        *((f"Unit {template.name}", _format_template(template)) for template in status.templates),
        ("Alarms", str(status.alarm_count or "none")),
        *((f"  {alarm.priority}", _format_alarm(alarm)) for alarm in status.alarms),
    ]
    width = max(len(label) for label, _ in rows)
    lines = (f"{label:{width}}  {text}" for label, text in rows)
    return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)


def _format_template(template: TemplateStatus) -> str:
    parts = [
        _format_counts(template.states),
        f"control {_format_counts(template.control)}",
        f"model {template.model}" if template.model else "no model",
    ]
    if template.bad_signals:
        parts.append(f"bad signals: {template.bad_signals}")
    if template.uncertain_signals:
        parts.append(f"uncertain signals: {template.uncertain_signals}")
    return "; ".join(parts)


def _format_alarm(alarm: AlarmStatus) -> str:
    state = "active" if alarm.active else "over"
    acknowledgement = ", unacknowledged" if alarm.unacknowledged else ""
    return f"{alarm.unit}: {alarm.message} ({state}{acknowledgement})"


def _format_counts(counts: dict[str, int]) -> str:
    if sum(counts.values()) == 1:
        return next(iter(counts))
    return ", ".join(f"{count} {name}" for name, count in counts.items())
