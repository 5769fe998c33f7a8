"""The import contracts in pyproject.toml order the packages; this also covers their modules."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def test_import_graph_has_no_cycle():
    graph = grimp.build_graph("edge_diag", "edge_diag_sim", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "edge_diag.scan.layout" in imports["edge_diag.scan.engine"]
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(f"Import cycle: {' imports '.join(reversed(error.args[1]))}")
