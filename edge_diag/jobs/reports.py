"""The job that renders the KPI report, as `edge-diag report` does."""

from edge_diag.common.progress import ProgressCallback
from edge_diag.common.timestamps import get_time_zone, parse_time
from edge_diag.history.reader import HistoryReader
from edge_diag.kpi.aggregation import build_report
from edge_diag.kpi.periods import PeriodKind
from edge_diag.reports.kpi_report import render_kpi_csv, render_kpi_html
from edge_diag.settings.config import Config


def render_report(
    config: Config,
    progress: ProgressCallback,
    *,
    output_format: str,
    per: PeriodKind,
    start: str | None,
    end: str | None,
    unit: str | None,
) -> dict[str, str]:
    """Return the report's `text` in `output_format`, which is "html" or "csv"."""
    zone = get_time_zone(config.history.timezone)
    start_s, end_s = (parse_time(text, zone) if text else None for text in (start, end))
    reader = HistoryReader(config.service.state_dir)
    report = build_report(reader, config, per, start_s, end_s, [unit] if unit else [])
    return {
        "text": render_kpi_html(report)
        if output_format == "html"
        else render_kpi_csv(report).decode()
    }
