"""A built wheel, installed away from the checkout, with this environment's dependencies."""

import shutil
import subprocess
import sys
import sysconfig
import urllib.request
import venv
from pathlib import Path

import pytest

from tests.support import processes
from tests.support.ports import allocate_port
from tests.support.processes import CommandProcess, TagReader
from tests.support.waiting import wait_until

PROJECT = Path(__file__).parents[2]
PACKAGES = (PROJECT / "edge_diag", PROJECT / "simulators" / "edge_diag_sim")


def run_pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)


def list_source_files(package):
    files = (path for path in package.rglob("*") if path.is_file())
    return {path.relative_to(package) for path in files if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    """The `bin` and `site-packages` directories of a virtual environment with the wheel."""
    root = tmp_path_factory.mktemp("installed")
    run_pip("wheel", "--no-deps", "--wheel-dir", root, PROJECT)
    venv.create(root, symlinks=True)
    run_pip("--python", root / "bin" / "python", "install", "--no-deps", *root.glob("*.whl"))
    (site,) = root.glob("lib/*/site-packages")
    # The .pth files in that directory are not read, so the checkout stays off the path.
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return root / "bin", site


def test_wheel_contains_every_file_and_is_imported(installation, tmp_path):
    bin_directory, site = installation
    for package in PACKAGES:
        assert list_source_files(site / package.name) == list_source_files(package)
    code = "import edge_diag, edge_diag_sim, sys; print(edge_diag, edge_diag_sim, *sys.path)"
    output = subprocess.check_output(
        [bin_directory / "python", "-c", code], cwd=tmp_path, text=True
    )
    assert output.count(f"{site}/edge_diag") == 2 and str(PROJECT) not in output.split()


def test_installed_wheel_runs_demo(installation, tmp_path, monkeypatch):
    bin_directory, site = installation
    for package in PACKAGES:  # to save time; a kernel whose source differs is compiled again
        for compiled in package.rglob("*.nb[ic]"):
            shutil.copy(compiled, site / compiled.relative_to(package.parent))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(processes, "EDGE_DIAG", [bin_directory / "edge-diag"])
    ports = {name: allocate_port() for name in ("plc", "opcua", "web")}
    options = [f"--{name}-port={port}" for name, port in ports.items()]
    with CommandProcess(tmp_path / "demo.out", "demo", *options) as demo:
        demo.wait_for_output("diagnosis leak_tank1, true state leak_tank1")
        assert all(
            child.cmdline()[0] == str(bin_directory / "python") for child in demo.list_children()
        )
        with TagReader(ports["opcua"]) as scada:
            wait_until(lambda: scada.read_good_value("tanks.InControl"))
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{ports['web']}/") as page:
            assert b"<html" in page.read()
