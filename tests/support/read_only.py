"""Runs a command to which file permissions apply, even if the tests run as root."""

import ctypes
import os
import subprocess
import sys
from contextlib import contextmanager

_PR_CAPBSET_DROP = 24
_CAP_DAC_OVERRIDE = 1


@contextmanager
def make_read_only(directory):
    modes = {path: path.stat().st_mode for path in (directory, *directory.rglob("*"))}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    try:
        yield
    finally:
        for path, mode in modes.items():
            path.chmod(mode)


def run_without_write_override(script, *arguments):
    """Run the Python `script` without root's capability to write to read-only files."""
    prctl = ctypes.CDLL(None).prctl

    def drop_capability():
        if os.geteuid() == 0 and prctl(_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE, 0, 0, 0):
            raise OSError("cannot drop CAP_DAC_OVERRIDE")

    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, preexec_fn=drop_capability, capture_output=True, text=True)
