import subprocess
import sys

import pytest

from tests.support.recordings import SAMPLES, VALID_SAMPLES


@pytest.mark.parametrize("path", VALID_SAMPLES, ids=lambda path: path.name)
def test_convert_writes_same_csv_for_every_sample(run_cli, tmp_path, path):
    result = run_cli("convert", path, "-o", tmp_path / "out.csv")
    assert "30 rows from 2026-03-16 13:59:45 to 2026-03-16 14:00:14" in result.stdout
    expected = (SAMPLES / "clean.csv").read_text().replace(" ", "t").replace(".0\n", "\n")
    assert (tmp_path / "out.csv").read_text().lower() == expected.replace(".0,", ",")


def test_convert_prints_detected_layout(run_cli, tmp_path):
    (tmp_path / "in.csv").write_text("[red]a;mode;state\n1,5;auto;ok\noops;hand;\n2,5;auto;ok\n")
    result = run_cli("convert", tmp_path / "in.csv")
    summary = " ".join(result.stdout.split())
    for part in ("semicolons", "decimal comma", "[red]a 1 1.5 to 2.5", "'auto', 'hand'", "ok 2"):
        assert part in summary
    assert "line 3" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_convert_error_keeps_old_output_and_names_option(run_cli, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    arguments = (SAMPLES / "ambiguous_dates.csv", "-o", tmp_path / "out.csv")
    result = run_cli("convert", *arguments, exit_code=1)
    assert (tmp_path / "out.csv").read_text() == "old"
    assert "--date-order" in result.stderr
    run_cli("convert", *arguments, "--date-order", "DMY")
    assert "2026-04-03T13:59:45" in (tmp_path / "out.csv").read_text()


def test_convert_rejects_input_as_output(run_cli, tmp_path):
    (tmp_path / "in.csv").write_text("a;b\n1;2\n")
    run_cli("convert", tmp_path / "in.csv", "-o", tmp_path / "in.csv", exit_code=1)
    assert (tmp_path / "in.csv").read_text() == "a;b\n1;2\n"


@pytest.mark.slow
def test_convert_writes_to_pipe_without_heavy_imports():
    command = [sys.executable, "-X", "importtime", "-m", "edge_diag", "convert"]
    command += [SAMPLES / "wincc_log.csv", "-o", "/dev/stdout"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert len(result.stdout.splitlines()) == 31
    imported = {line.split()[-1] for line in result.stderr.splitlines() if "import time" in line}
    assert "pyarrow" in imported
    assert not imported & {"pandas", "numba", "scipy", "openpyxl"}
