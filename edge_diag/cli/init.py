import shlex
from pathlib import Path

import click

from edge_diag.cli.config_template import PROTOCOLS, render_starting_config
from edge_diag.errors import UserError


@click.command()
@click.argument("config", type=click.Path(dir_okay=False, path_type=Path), default="plant.toml")
@click.option(
    "--protocol",
    type=click.Choice(list(PROTOCOLS), case_sensitive=False),
    default="s7",
    show_default=True,
    help="The protocol of the PLC.",
)
def command(config: Path, protocol: str) -> None:
    """Write a commented starting config as CONFIG (plant.toml), unless that exists.

    It runs in shadow. In /etc/edge-diag, NAME.toml is the systemd instance edge-diag@NAME.
    """
    from edge_diag.common.files import inherit_owner
    from edge_diag.store.install_paths import is_installed, is_instance_name

    if is_installed(config) and not is_instance_name(config):
        raise UserError(
            f"systemd cannot run {config.name}. Name it NAME.toml, with only letters from A to Z, "
            "digits, `-` and `_` in NAME."
        )
    content = render_starting_config(config, protocol).encode()
    try:
        with config.open("xb") as file:
            inherit_owner(file.fileno(), config.parent)
            file.write(content)
    except FileExistsError:
        raise UserError(f"{config} exists already. Choose another name.") from None
    except FileNotFoundError:
        raise UserError(f"The directory {config.parent} does not exist. Create it.") from None
    quoted_path, run_command = shlex.quote(str(config)), "edge-diag run {}"
    if is_installed(config):
        config.chmod(0o644)  # the service account must be able to read it under any umask
        run_command = f"systemctl enable --now edge-diag@{config.stem}"
    click.echo(
        f"Wrote {config}. Put in your PLC and its signals, and then:\n"
        f"  edge-diag check {quoted_path}\n  edge-diag probe {quoted_path}\n"
        f"  {run_command.format(quoted_path)}"
    )
