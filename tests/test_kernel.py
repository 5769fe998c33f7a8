import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

CALLEE = """
from edge_diag.kernel import kernel

@kernel
def inner():
    return {}
"""
CALLER = """
from edge_diag.kernel import kernel
from edge_diag_callee import inner

@kernel
def outer():
    return inner()
"""
ALLOCATING = """
import sys
import numpy as np
from edge_diag.kernel import kernel

@kernel
def count(size):
    return np.ones(size) * np.exp(0.0)

assert "numba" not in sys.modules
try:
    count(-1)
except ValueError as error:
    print(count(3), error, "scipy.linalg" in sys.modules)
"""


def test_cache_is_invalidated_when_callee_changes(tmp_path):
    def run_caller():
        hits = "sum(outer.compiled.stats.cache_hits.values())"
        code = f"from caller import outer; print(outer(), {hits})"
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, "-c", code]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).split()

    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "edge_diag_callee.py").write_text(CALLEE.format(1))
    assert [run_caller(), run_caller()] == [["1", "0"], ["1", "1"]]
    (tmp_path / "edge_diag_callee.py").write_text(CALLEE.format(2))
    assert run_caller() == ["2", "0"]


def test_cached_kernel_allocates_and_raises_without_compiler(tmp_path):
    (tmp_path / "own.py").write_text(ALLOCATING)
    command = [sys.executable, "-c", "import own"]
    first, second = (subprocess.check_output(command, cwd=tmp_path, text=True) for _ in range(2))
    assert first == "[1. 1. 1.] negative dimensions not allowed True\n"
    assert second == first.replace("True", "False")


@pytest.mark.parametrize(
    ("import_line", "expression"),
    [
        ("from . import LIMIT", "LIMIT"),
        ("from .constants import LIMIT as bound", "bound"),
        ("import package.constants", "package.constants.LIMIT"),
        ("from .constants import Level", "Level.HIGH.value"),
        ("from .constants import TABLE", "TABLE[0]"),
    ],
)
def test_cache_is_invalidated_by_constant_under_any_import_form(import_line, expression, tmp_path):
    (package := tmp_path / "package").mkdir()
    (package / "__init__.py").write_text("from .constants import LIMIT")
    (package / "caller.py").write_text(
        f"from edge_diag import kernel as compiler\n{import_line}\n"
        f"@compiler.kernel\ndef get_limit():\n    return {expression}\n"
    )
    command = [sys.executable, "-B", "-c", "from package.caller import *; print(get_limit())"]
    for limit in (1, 2):
        (package / "constants.py").write_text(
            f"import enum, numpy\nLIMIT = {limit}\nTABLE = numpy.array([LIMIT])\n"
            "Level = enum.IntEnum('Level', {'HIGH': LIMIT})\n"
        )
        assert int(subprocess.check_output(command, cwd=tmp_path)) == limit
