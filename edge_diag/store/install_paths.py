"""The config and state directories that deploy/install.sh creates."""

import re
from pathlib import Path

INSTALLED_CONFIGS = Path("/etc/edge-diag")
INSTALLED_STATES = Path("/var/lib/edge-diag")


def is_installed(config_path: Path) -> bool:
    return config_path.absolute().parent.resolve() == INSTALLED_CONFIGS.resolve()


def get_default_state_dir(config_path: Path) -> Path:
    """Return the default `service.state_dir`: unique to the config, and writable under systemd."""
    return (
        INSTALLED_STATES / config_path.stem
        if is_installed(config_path)
        else Path("state", config_path.stem)
    )


def is_instance_name(config_path: Path) -> bool:
    return re.fullmatch(r"\w[\w-]*\.toml", config_path.name, re.ASCII) is not None
