"""`edge-diag discover`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge_diag.cli.inputs import (
    INPUT_FILE,
    OUTPUT_DIRECTORY,
    SECONDS,
    add_descriptor_options,
    add_reading_options,
    read_recordings,
)
from edge_diag.cli.output import show_progress_bar
from edge_diag.common.files import create_output_directory

if TYPE_CHECKING:
    from edge_diag.recordings.recording import ReadOptions


@click.command()
@click.argument("files", nargs=-1, required=True, type=INPUT_FILE)
@click.option("-o", "--output", required=True, type=OUTPUT_DIRECTORY, help="A new directory.")
@click.option(
    "--classes",
    "max_classes",
    type=click.IntRange(2, 50),
    default=12,
    show_default=True,
    help="The most classes to find.",
)
@click.option(
    "--shortest",
    "min_duration_s",
    help="The briefest upset that is worth a class.  [default: 72 rows]",
    **SECONDS,
)
@click.option(
    "--normal",
    multiple=True,
    metavar="STATE",
    help="The label of stretches known to be normal. May be repeated.  [default: normal]",
)
@add_descriptor_options
@add_reading_options
def command(
    files: tuple[Path, ...],
    output: Path,
    max_classes: int,
    min_duration_s: float | None,
    normal: tuple[str, ...],
    config: Path | None,
    unit: str | None,
    descriptors: dict[str, str],
    reading: "ReadOptions",
) -> None:
    """Find classes in unlabelled recordings, for a person to name.

    The directory gets a report and a class map. Write the names in the map, and `edge-diag lamda
    name` makes the model. Stretches marked as normal with --labels, and formulas, both help.
    """
    from edge_diag.cli.output import print_table
    from edge_diag.learning.classes.class_map import MAP_FILE
    from edge_diag.learning.discovery import discover_classes
    from edge_diag.learning.training.inputs import load_unit
    from edge_diag.reports.discovery_export import export_discovery
    from edge_diag.reports.discovery_report import build_class_table

    unit_settings = load_unit(config, unit)
    with create_output_directory(output) as directory:
        recordings = read_recordings(files, reading)
        with show_progress_bar() as progress:
            result = discover_classes(
                recordings,
                unit=unit_settings,
                descriptors=descriptors,
                normal=normal,
                max_classes=max_classes,
                min_duration_s=min_duration_s,
                progress=progress,
            )
            export_discovery(result, directory)
    print_table(*build_class_table(result))
    for note in result.notes:
        click.echo(f"Note: {note}")
    click.echo(
        f"Read {output / 'report.html'}, write the names in {output / MAP_FILE}, and run\n"
        f"  edge-diag lamda name {shlex.quote(str(output / MAP_FILE))} -o model.json"
    )
