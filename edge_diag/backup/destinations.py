"""Where a restore puts each file. This depends on the target, never on a path in the backup."""

import os
import tomllib
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from edge_diag.backup.archive import BackupArchive
from edge_diag.backup.manifest import (
    BACKED_UP_NAMES,
    STATE_DIR_KEY,
    ConfigKey,
    iterate_config_paths,
)
from edge_diag.backup.restore_marker import read_marker
from edge_diag.errors import UserError
from edge_diag.settings.base import make_validation_context
from edge_diag.settings.config import Config, ServiceSettings
from edge_diag.settings.loader import MAX_CONFIG_BYTES
from edge_diag.store.install_paths import get_default_state_dir, is_installed


class RestorePlan(NamedTuple):
    config_path: Path
    config_content: bytes
    state_dir: Path
    changed_paths: dict[ConfigKey, str]  # the config values that had to change


def find_current_state_dir(config_path: Path) -> Path | None:
    """Return the state directory of the config to be replaced, even if that is otherwise invalid.

    If a killed restore has moved the config away, return the state directory of that restore.
    """
    if marker := read_marker(config_path):
        return marker.state_dir
    with suppress(FileNotFoundError, ValueError, TypeError, AttributeError):
        service = tomllib.loads(config_path.read_text("utf-8-sig")).get("service", {})
        return config_path.parent / Path(service.get("state_dir", ServiceSettings().state_dir))
    return None


def plan_restore(archive: BackupArchive, config_path: Path, state_dir: Path | None) -> RestorePlan:
    """Choose and validate the destinations. `config_path` and `state_dir` must be absolute."""
    manifest, directory = archive.manifest, config_path.parent
    content = archive.read_member(f"config/{manifest.config.name}", MAX_CONFIG_BYTES)
    with archive.convert_corruption_errors():
        text = content.decode("utf-8-sig")
        context = make_validation_context(directory)
        config = Config.model_validate(tomllib.loads(text), context=context)
        paths = dict(iterate_config_paths(config))
        if paths.keys() != {file.key for file in manifest.files}:
            raise archive.make_corruption_error()

    if state_dir is None:
        is_same_instance = config_path.name == manifest.config.name and not is_installed(
            config_path
        )
        if is_same_instance and _is_within(config.service.state_dir, directory):
            state_dir = config.service.state_dir
        else:
            state_dir = directory / get_default_state_dir(config_path)
    changed_paths = {
        file.key: file.name for file in manifest.files if paths[file.key] != directory / file.name
    }
    if config.service.state_dir != state_dir:
        is_inside = state_dir.is_relative_to(directory)
        value = state_dir.relative_to(directory) if is_inside else state_dir
        changed_paths[STATE_DIR_KEY] = str(value)

    reserved_paths = [config_path, *(state_dir / name for name in (*BACKED_UP_NAMES, "lock"))]
    for path in (directory / file.name for file in manifest.files):
        if not _is_within(path.parent, directory):
            raise UserError(
                f"{path.parent} is a link out of {directory}. Restore to another directory."
            )
        if path.is_dir() or any(_is_within(path, reserved) for reserved in reserved_paths):
            raise UserError(
                f"The backup's file {path} conflicts with a directory, the config or a state file. "
                "Restore to another directory."
            )
    if changed_paths:
        content = _replace_values(text, changed_paths)
    return RestorePlan(config_path, content, state_dir, changed_paths)


def _is_within(path: Path, directory: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(directory))


def _replace_values(toml_text: str, values: dict[ConfigKey, str]) -> bytes:
    """Set `values` in `toml_text`, preserving its comments and formatting."""
    document: Any = tomlkit.parse(toml_text)
    for (*table_names, key), value in values.items():
        reduce(lambda table, name: table.setdefault(name, {}), table_names, document)[key] = value
    return tomlkit.dumps(document).encode()
