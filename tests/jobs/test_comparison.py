"""Comparing a stored model with the active one."""

from edge_diag.common.progress import ignore_progress
from edge_diag.jobs.comparison import compare_models
from edge_diag.store.model_registry import ModelRegistry
from tests.support.history import build_level_model
from tests.support.web import serve_console


async def test_comparison_runs_active_model_instead_of_recorded_one(tmp_path):
    async with serve_console(tmp_path) as server:
        server.hold_value("tanks.level1", 20, 40)
        interval = server.hold_value("tanks.level1", 10, 60)
        server.hold_value("tanks.level1", 20, 40)
        await server.flush_history()
    server.history.labels.add("tanks", **interval, state="low")
    registry, actor = ModelRegistry(server.state_dir), {"user": "me", "source": "cli"}
    active_id = registry.add(server.config, "tanks", build_level_model(below=12), "better", **actor)
    registry.activate(server.config, "tanks", active_id, **actor)
    result = compare_models(server.config, ignore_progress, template="tanks", model="tanks-1")
    comparison = result["comparison"]
    assert (comparison["active"], comparison["labelled_s"]) == (active_id, 60)
    assert comparison["right_s"] == comparison["abnormal_s"] == [60, 0]
    assert comparison["differences"] == [{"active": "low", "candidate": "normal", "seconds": 60}]
