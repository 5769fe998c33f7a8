"""The public function that loads a config."""

from pathlib import Path

from edge_diag.service.config_loader import load_validated_config
from edge_diag.settings.config import Config


def load_config(path: Path | str) -> Config:
    """Return the validated config at `path`, or raise one `UserError` that lists every problem."""
    return load_validated_config(Path(path))
