"""`edge-diag report`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_diag.cli.history_options import HistorySelection, add_history_options
from edge_diag.cli.inputs import OUTPUT_FILE
from edge_diag.errors import UserError

if TYPE_CHECKING:
    from edge_diag.kpi.periods import PeriodKind


@click.command()
@click.option(
    "--per",
    type=click.Choice(["shift", "day", "week"], case_sensitive=False),
    default="day",
    show_default=True,
)
@click.option("--shifts", metavar="HH:MM,...", help="When shifts begin.  [default: history.shifts]")
@click.option("--unit", "units", multiple=True, help="Only this unit. May be repeated.")
@click.option(
    "-o",
    "--output",
    "outputs",
    type=OUTPUT_FILE,
    multiple=True,
    help="A .html or .csv file to write. May be repeated.  [default: print the CSV]",
)
@add_history_options
def command(
    recorded: HistorySelection,
    per: "PeriodKind",
    shifts: str | None,
    units: tuple[str, ...],
    outputs: tuple[Path, ...],
) -> None:
    """Report states, faults, availability, control error and alarms from CONFIG's history.

    By default it covers the last 2 days of shifts, 7 days or 8 weeks, up to now.
    """
    from edge_diag.common.files import atomic_write
    from edge_diag.kpi.aggregation import build_report
    from edge_diag.reports.kpi_report import render_kpi_csv, render_kpi_html
    from edge_diag.settings.history import normalize_shift_starts

    for output in outputs:
        recorded.check_output_path(output)
        if output.suffix.lower() not in (".html", ".htm", ".csv"):
            raise UserError(
                f"The output {output} must end in .html for a page, or .csv for a table."
            )
    if shifts is not None:
        if per != "shift":
            raise UserError("--shifts applies only with --per shift.")
        try:
            recorded.config.history.shifts = normalize_shift_starts(
                shifts.replace(",", " ").split()
            )
        except ValueError as error:
            raise UserError(f"--shifts: {error}.") from None
    start_s, end_s = (
        time_s if math.isfinite(time_s) else None for time_s in (recorded.start_s, recorded.end_s)
    )
    report = build_report(recorded.reader, recorded.config, per, start_s, end_s, units)
    if not outputs:
        click.echo(render_kpi_csv(report), nl=False)
    for output in outputs:
        is_csv = output.suffix.lower() == ".csv"
        with atomic_write(output) as file:
            file.write(render_kpi_csv(report) if is_csv else render_kpi_html(report).encode())
        click.echo(f"Wrote {output}.", err=True)
