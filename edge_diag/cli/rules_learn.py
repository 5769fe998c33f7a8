"""`edge-diag rules learn`."""

import gc
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge_diag.cli.inputs import INPUT_FILE, OUTPUT_FILE, add_reading_options, show_notes
from edge_diag.control.rules.rule_base import MAX_NUMBER, DefuzzificationMethod, make_identifier
from edge_diag.errors import UserError

if TYPE_CHECKING:
    from edge_diag.recordings.recording import ReadOptions

METHODS = {
    "centroid": DefuzzificationMethod.COG,
    "maxima": DefuzzificationMethod.MM,
    "mode-b": DefuzzificationMethod.MODE_B,
}


def _parse_range(text: str) -> tuple[float, float]:
    low, high = map(float, text.split(","))
    if not -MAX_NUMBER <= low < high <= MAX_NUMBER:
        raise ValueError(text)
    return low, high


def _parse_shape(text: str) -> str:
    if text not in ("triangle", "trapezoid"):
        raise ValueError(text)
    return text


def _make_per_variable_option(
    flag: str, name: str, parse_value: Callable[[str], object], metavar: str, help_text: str
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return an option whose value applies to all variables, or with `NAME=` to one."""

    def parse_values(
        _: click.Context, __: click.Parameter, arguments: tuple[str, ...]
    ) -> dict[str, object]:
        try:
            parts = [item.rpartition("=") for item in arguments]
            return {
                key and make_identifier(key): parse_value(value.strip()) for key, _, value in parts
            }
        except ValueError:
            raise click.BadParameter(
                f"write {metavar}, or NAME={metavar} for one variable."
            ) from None

    return click.option(
        flag,
        name,
        multiple=True,
        metavar=f"[NAME=]{metavar}",
        callback=parse_values,
        help=help_text,
    )


@click.command("learn")
@click.argument("file", metavar="EXAMPLES", type=INPUT_FILE)
@click.option(
    "-o", "--output", "output_file", required=True, type=OUTPUT_FILE, help="The rule file to write."
)
@click.option("--input", "inputs", multiple=True, help="A column, or NAME=FORMULA. Repeat it.")
@click.option(
    "--conclusion", "outputs", multiple=True, help="The same, for what the rules conclude."
)
@_make_per_variable_option("--sets", "sets", int, "N", "The number of fuzzy sets.  [default: 5]")
@_make_per_variable_option(
    "--shape", "shapes", _parse_shape, "triangle|trapezoid", "[default: triangle]"
)
@_make_per_variable_option(
    "--range", "ranges", _parse_range, "LOW,HIGH", "[default: that of the examples]"
)
@click.option("--method", type=click.Choice(list(METHODS)), help="[default: centroid]")
@click.option("--expert", type=INPUT_FILE, help="Rules that override learned ones.")
@click.option("--report", type=OUTPUT_FILE, help="Plot the sets and the control surface (HTML).")
@add_reading_options
def learn_command(
    file: Path,
    output_file: Path,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    method: str | None,
    expert: Path | None,
    report: Path | None,
    reading: "ReadOptions",
    **partition_options: Any,
) -> None:
    """Learn rules from an `A A C ;` file or a recording (Wang–Mendel)."""
    import numpy as np

    from edge_diag.common.files import atomic_write, check_output_is_not_input, write_text
    from edge_diag.control.rules.fcl_writer import render_fcl_lines
    from edge_diag.learning.fuzzy_rules.examples import read_examples
    from edge_diag.learning.fuzzy_rules.expert_rules import build_initial_rule_base
    from edge_diag.learning.fuzzy_rules.partition import Partitioning
    from edge_diag.learning.fuzzy_rules.wang_mendel import learn_rules
    from edge_diag.reports.rules_report import format_learning_summary, render_rules_page

    for path in (output_file, report):
        check_output_is_not_input(path, [file, expert, reading.labels_file])
    if report and report.resolve() == output_file.resolve():
        raise UserError("-o and --report name the same file. Give two different paths.")
    if output_file.suffix.lower() == ".clp":
        raise UserError("Rules are learned as FCL: write a .fcl file, then use `rules export`.")
    examples = read_examples(file, inputs, outputs, reading, on_read=show_notes)
    partitioning = Partitioning(**partition_options, method=METHODS.get(method or ""))
    name = make_identifier(output_file.stem)
    initial_base = build_initial_rule_base(name, examples, partitioning, expert)

    gc.disable()  # rules have no reference cycles; collection takes a third of the time
    click.get_current_context().call_on_close(gc.enable)
    result = learn_rules(examples.values, initial_base)
    lines = [*examples.notes, *format_learning_summary(result)]
    if report:
        fixed_inputs = np.median(examples.values[:, : len(initial_base.inputs)], axis=0)
        write_text(report, render_rules_page(result.rule_base, lines, fixed_inputs, file.name))
    with atomic_write(output_file) as rule_file:
        rule_file.writelines(f"{line}\n".encode() for line in render_fcl_lines(result.rule_base))
    click.echo("\n".join([*lines, f"Wrote {output_file}."]))
