"""The `restore` command."""

import signal
from contextlib import ExitStack
from pathlib import Path

import click

from edge_diag.errors import UserError


@click.command()
@click.argument("config_path", metavar="CONFIG", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("backup_path", metavar="BACKUP", type=click.Path(path_type=Path))
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to put the state. By default, the state directory of CONFIG, if CONFIG exists.",
)
def command(config_path: Path, backup_path: Path, state_dir: Path | None) -> None:
    """Restore BACKUP, with its config as CONFIG. The service must be stopped.

    Each replaced file is kept, under a name that contains `before-restore`.
    """
    import zipfile

    from edge_diag.backup.archive import BackupArchive
    from edge_diag.backup.destinations import find_current_state_dir, plan_restore
    from edge_diag.backup.restore import restore_backup
    from edge_diag.common.files import check_output_is_not_input, make_directory
    from edge_diag.service.lock import is_service_running, lock_state_directory

    if zipfile.is_zipfile(config_path):
        raise UserError(f"{config_path} is an archive. Name the config first, and then the backup.")
    check_output_is_not_input(config_path, [backup_path])
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # roll back, as on Ctrl-C
    target_path = config_path.absolute()
    current_state_dir = find_current_state_dir(target_path)
    with ExitStack() as stack:
        archive = BackupArchive(backup_path, stack.enter_context(backup_path.open("rb")))
        state_dir = state_dir.absolute() if state_dir else current_state_dir
        plan = plan_restore(archive, target_path, state_dir)
        for directory in filter(None, (current_state_dir, plan.state_dir)):
            if is_service_running(directory):
                raise UserError(
                    f"The service is running on {directory}. Stop it first; under systemd: "
                    f"systemctl stop edge-diag@{config_path.stem}"
                )
        make_directory(target_path.parent, 0o755)
        stack.enter_context(lock_state_directory(plan.state_dir))
        replaced_paths = restore_backup(archive, plan)

    created = f"{archive.manifest.made.astimezone():%Y-%m-%d %H:%M %Z}"
    click.echo(f"Restored the backup of {created} to {config_path} and {plan.state_dir}.")
    if not archive.manifest.history:
        click.echo("It has no history, so any existing history stays in use.")
    for key, value in plan.changed_paths.items():
        click.echo(f"Changed {'.'.join(key)} to {value!r}.")
    for path in replaced_paths:
        click.echo(f"Kept what was there as {path}")
    click.echo("Set points and modes are those of the backup. Review them before taking control.")
