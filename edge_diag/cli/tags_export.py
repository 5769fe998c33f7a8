"""`edge-diag tags export`."""

from pathlib import Path

import click


@click.command()
@click.argument("config", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    help="A .csv file for a tag list, or an .xml file for NodeSet2.",
)
def export(config: Path, output: Path) -> None:
    """Write the OPC UA tags of CONFIG, with the states of its active models.

    The service need not be running.
    """
    from edge_diag.publish.opcua.export import export_tags
    from edge_diag.service.config_loader import load_validated_config

    tag_count = export_tags(load_validated_config(config, models=True), config, output)
    click.echo(f"Wrote {tag_count:,} tags to {output}.")
