"""The record of a restore in progress, from which a killed restore is resumed.

The config is absent while files are moved, so that no service starts on a partial restore. The
marker beside it preserves what a second attempt would otherwise read from that config.
"""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from edge_diag.common.files import write_text


class RestoreMarker(BaseModel):
    version: Literal[1] = 1
    state_dir: Path
    replaced_state_dir: Path  # receives the replaced state files
    replaced_paths: list[Path]  # the new names of everything that is replaced


def get_marker_path(config_path: Path) -> Path:
    return config_path.with_name(f"{config_path.name}.restore-incomplete")


def write_marker(config_path: Path, marker: RestoreMarker) -> None:
    write_text(get_marker_path(config_path), marker.model_dump_json(indent=2))


def read_marker(config_path: Path) -> RestoreMarker | None:
    """Return the marker of a restore that was killed while `config_path` was absent, if any."""
    with suppress(FileNotFoundError, ValidationError):
        if not config_path.exists():
            return RestoreMarker.model_validate_json(get_marker_path(config_path).read_bytes())
    return None
