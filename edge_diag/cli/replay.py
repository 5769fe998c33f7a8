"""The `replay` command."""

import math
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Final

import click

from edge_diag.cli.history_options import HistorySelection, add_history_options
from edge_diag.cli.inputs import OUTPUT_FILE
from edge_diag.cli.output import show_progress_bar
from edge_diag.common.formatting import format_duration, format_percent
from edge_diag.errors import UserError

if TYPE_CHECKING:
    from edge_diag.replay.model_comparison import Comparison
    from edge_diag.replay.verification import ReplayResult

_NO_SCANS_MESSAGE: Final = (
    "History has no scans to replay in that time range. "
    "`edge-diag history info` shows the recorded range."
)
_FOREIGN_MESSAGE: Final = (
    "That history was recorded by a version with another engine, and only that version can replay "
    "it exactly. `replay --model`, `history export` and `report` still read it."
)


@click.command()
@click.option("--model", metavar="MODEL", help="Compare this model, a file or an id, with history.")
@click.option("--unit", help="The unit for -o. With --model, a unit or a [units.NAME] table.")
@click.option(
    "-o", "--output", type=OUTPUT_FILE, help="Write each scan of a unit to this CSV file."
)
@add_history_options
def command(
    recorded: HistorySelection, model: str | None, unit: str | None, output: Path | None
) -> None:
    """Run the history of CONFIG through the engine again. It connects to nothing.

    It exits with 0 only if every scan in the range was replayed, and every output, diagnosis and
    alarm is identical to the recorded one, bit for bit.
    """
    recorded.check_output_path(output, Path(model) if model else None)
    if model is None:
        _verify_history(recorded, unit, output)
    else:
        _compare_model(recorded, model, unit, output)


def _verify_history(recorded: HistorySelection, unit: str | None, output: Path | None) -> None:
    from edge_diag.replay.csv_export import open_replay_csv
    from edge_diag.replay.verification import replay_history

    if unit and not output:
        raise UserError("A replay verifies all units. --unit requires -o or --model.")
    reader, time_range = recorded.reader, (recorded.start_s, recorded.end_s)
    with ExitStack() as stack:
        sink = None
        if output:
            csv_file = open_replay_csv(output, reader, recorded.resolve_unit(unit), *time_range)
            sink = stack.enter_context(csv_file)
        result = replay_history(reader, *time_range, sink, stack.enter_context(show_progress_bar()))
        if not (result.replayed_count or result.skipped):
            raise UserError(_FOREIGN_MESSAGE if result.foreign else _NO_SCANS_MESSAGE)
        if not result.replayed_count:
            raise UserError(
                f"None of the {result.skipped:,} scans in that time range can be replayed: they "
                "or their checkpoint were purged or lost. Select a later range."
            )
    _print_replay_result(recorded, result)
    if result.different or result.unverified_count:
        sys.exit(1)


def _print_replay_result(recorded: HistorySelection, result: "ReplayResult") -> None:
    verdict = "all are identical"
    if result.different:
        verdict = f"{result.different:,} differ"
    elif result.unverified_count:
        verdict = f"none differs, but {result.unverified_count:,} more could not be verified"
    click.echo(
        f"Replayed {result.replayed_count:,} scans (commands: {result.commands:,}): {verdict}."
    )
    for scan_count, reason in (
        (result.expired, "precede the oldest retained checkpoint, where the replay starts"),
        (result.skipped, "were skipped, because they or their checkpoint were purged or lost"),
        (result.foreign, "were skipped, because another version recorded them"),
        (result.lost, "ran but were not recorded"),
    ):
        if scan_count:
            click.echo(f"{scan_count:,} scans {reason}.")
    if result.unverified_count and result.complete_since_s is not None:
        start_text = recorded.format_time(math.ceil(result.complete_since_s))
        click.echo(f"History is complete with --from {start_text}.")
    for time_s, unit, column, recorded_value, replayed_value in result.differences:
        description = (
            f"{unit} {column}: recorded {recorded_value!r}, replayed {replayed_value!r}"
            if unit
            else "an alarm, a write, advice or a detail of a diagnosis"
        )
        click.echo(f"  {recorded.format_time(time_s)} {description}")
    if result.different:
        click.echo("Was this recorded by another version of edge-diag, or on another kind of CPU?")


def _compare_model(
    recorded: HistorySelection, model_name: str, unit: str | None, output: Path | None
) -> None:
    from edge_diag.diagnosis.loader import load_model, parse_model
    from edge_diag.replay.csv_export import open_comparison_csv
    from edge_diag.replay.model_comparison import compare_model
    from edge_diag.store.model_registry import ModelRegistry

    config = recorded.config
    registry = ModelRegistry(config.service.state_dir)
    template = registry.find_template(model_name)
    model = (
        parse_model(registry.read_model_text(model_name))
        if template
        else load_model(Path(model_name))
    )
    if unit is None or unit in config.units:
        template = config.choose_template(unit or template)
        units = config.units[template].list_unit_names(template)
    else:
        units = [recorded.resolve_unit(unit)]
    with ExitStack() as stack:
        sink = stack.enter_context(open_comparison_csv(output)) if output else None
        progress = stack.enter_context(show_progress_bar())
        comparison = compare_model(
            recorded.reader, model, units, recorded.start_s, recorded.end_s, sink, progress
        )
        if not comparison.total_s:
            raise UserError(_NO_SCANS_MESSAGE)
    _print_comparison(model_name, comparison)


def _print_comparison(model_name: str, comparison: "Comparison") -> None:
    from edge_diag.cli.output import print_table

    total_s, labelled_s = comparison.total_s, comparison.labelled_s
    click.echo(
        f"{model_name} agrees with the recorded diagnosis "
        f"{format_percent(comparison.agreed_s / total_s)} of {format_duration(total_s)}."
    )
    if labelled_s:
        recorded_correct_s, model_correct_s = comparison.compute_correct_s()
        click.echo(
            f"It matches {format_percent(model_correct_s / labelled_s)} of the "
            f"{format_duration(labelled_s)} with a label; the recorded one, "
            f"{format_percent(recorded_correct_s / labelled_s)}."
        )
    rows = [
        (recorded or "(no diagnosis)", predicted or "(no diagnosis)", format_duration(duration_s))
        for (recorded, predicted), duration_s in comparison.sum_by_state_pair().items()
    ]
    print_table(["Recorded", "This model", "Time"], rows)
