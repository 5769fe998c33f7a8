"""The `backup` command."""

import time
from pathlib import Path

import click


@click.command()
@click.argument("config_path", metavar="CONFIG", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    "output_path",
    type=click.Path(path_type=Path),
    default=".",
    help="The file to write, or a directory for NAME-DATE-TIME.zip. By default, the current one.",
)
@click.option("--history/--no-history", default=True, help="History is nearly all of the size.")
def command(config_path: Path, output_path: Path, history: bool) -> None:
    """Save CONFIG, the files that it refers to and its service's state to one file.

    The service may keep running. The file holds private keys, so only its owner can read it.
    """
    from edge_diag.backup.create import create_backup

    if output_path.is_dir():
        output_path /= f"{config_path.stem}-{time.strftime('%Y%m%d-%H%M%S')}.zip"
    manifest = create_backup(config_path, output_path, include_history=history)
    state_names = [name.split("/")[0] for name in manifest.state]
    names = dict.fromkeys([config_path.name, *(file.name for file in manifest.files), *state_names])
    size_mib = output_path.stat().st_size / 2**20
    click.echo(f"Wrote {output_path} ({size_mib:,.1f} MiB): {', '.join(names)}.")
    if not state_names:
        click.echo("It holds no state: the service of this config has saved none yet.")
