import sys
from pathlib import Path

import click


@click.command()
@click.argument("config_path", metavar="CONFIG", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
def command(config_path: Path, as_json: bool) -> None:
    """Show the status of the service of CONFIG. Exits with 0 only if its health is normal."""
    from edge_diag.service.status_client import query_status
    from edge_diag.service.status_text import format_status
    from edge_diag.settings.loader import inspect_config, raise_for_problems

    # After a rejected reload the file is invalid, but the service still runs on the old config.
    config, problems = inspect_config(config_path)
    required_keys = ("service", "service.state_dir")
    raise_for_problems(
        config_path, [problem for problem in problems if problem.key in required_keys]
    )
    status = query_status(config.service.state_dir)
    click.echo(status.model_dump_json(indent=2) if as_json else format_status(status))
    sys.exit(status.health != "normal")
