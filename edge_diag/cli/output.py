"""Terminal tables and progress bars. rich is imported on first use, to keep `--help` fast."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import click

from edge_diag.common.progress import ProgressCallback

_REDIRECTED_WIDTH = 200  # columns


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, err: bool = False
) -> None:
    """Print a table without truncating cells or interpreting markup and control characters."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(Text(_format_cell(name)), overflow="fold") for name in header)
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(Text(_format_cell(value)) for value in row))
    console = Console(stderr=err)
    if not console.is_terminal:
        console.width = _REDIRECTED_WIDTH
    with console.capture() as capture:
        console.print(table)
    click.echo(capture.get(), nl=False, err=err)  # unlike rich, click supports an ASCII locale


def _format_cell(value: object) -> str:
    text = f"{value:,}" if isinstance(value, int) else str(value)
    return "".join(character if character.isprintable() else " " for character in text)


@contextmanager
def show_progress_bar() -> Iterator[ProgressCallback]:
    """Yield a callback that draws a bar, or prints one line per stage if stderr is redirected."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    label = TextColumn("{task.description}", markup=False)
    columns = (label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=1.0)

        def report_progress(fraction: float, stage: str) -> None:
            if not console.is_terminal and stage != bar.tasks[0].description:
                console.print(f"{fraction:4.0%} {stage}", markup=False, highlight=False)
            bar.update(task, completed=fraction, description=stage)

        yield report_progress
