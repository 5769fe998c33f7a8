import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from edge_diag.errors import UserError
from edge_diag.service.config_loader import load_validated_config
from edge_diag.store.model_registry import ModelEntry, ModelRegistry
from tests.support.engine_harness import write_config
from tests.support.history import build_level_model

AUTHOR = {"user": "engineer", "source": "cli"}


@pytest.fixture
def config(tmp_path):
    (tmp_path / "model.toml").write_text(build_level_model())
    return load_validated_config(write_config(tmp_path, {"units.tanks.model": "model.toml"}))


@pytest.fixture
def registry(config):
    return ModelRegistry(config.service.state_dir)


def add_and_activate(registry, config, text):
    model_id = registry.add(config, "tanks", text, "new.toml", **AUTHOR)
    return registry.activate(config, "tanks", model_id, **AUTHOR)


def test_preview_matches_next_start_without_writing(registry, config):
    previewed = registry.preview_active_model(config, "tanks")
    assert not config.service.state_dir.exists() and registry.get_revision() == 0
    assert registry.load_active_model(config, "tanks") == previewed
    assert previewed.codes == {"normal": 0, "low": 2}


def test_activation_persists_until_model_file_changes(registry, config, tmp_path):
    chosen = add_and_activate(registry, config, build_level_model("dry"))  # before the first start
    assert (
        registry.load_active_model(config, "tanks")
        == registry.preview_active_model(config, "tanks")
        == chosen
    )
    revision = registry.get_revision()
    for text, model_id in (
        (build_level_model("empty"), "tanks-3"),
        (build_level_model(), "tanks-2"),
    ):
        (tmp_path / "model.toml").write_text(text)
        assert registry.load_active_model(config, "tanks").id == model_id
    assert registry.get_revision() > revision
    assert [entry.active for entry in registry.list()] == [False, True, False]


def test_rollback_steps_back_and_keeps_state_codes(registry, config):
    registry.load_active_model(config, "tanks")
    for fault in ("dry", "empty"):
        add_and_activate(registry, config, build_level_model(fault))
    registry.deactivate(config, "tanks", **AUTHOR)
    assert registry.load_active_model(config, "tanks") is None
    for model_id in ("tanks-3", "tanks-2", "tanks-1"):
        assert registry.rollback(config, "tanks", **AUTHOR).id == model_id
        assert registry.load_active_model(config, "tanks").id == model_id
    with pytest.raises(UserError, match="no earlier model"):
        registry.rollback(config, "tanks", **AUTHOR)
    assert registry.load_active_model(config, "tanks").codes == {
        "normal": 0,
        "low": 2,
        "dry": 3,
        "empty": 4,
    }
    assert registry.list_audit_records()[-2][1:] == (
        *("engineer", "cli", "rollback_model", "tanks", "", "tanks-2", "tanks-1", ""),
    )


@pytest.mark.parametrize(
    "text, reason",
    [
        (build_level_model()[:90], "TOML"),
        ('{"format": ', ""),
        (build_level_model(signal="flow"), "flow"),
        (build_level_model(period_s=0.1), "every 0.1 s"),
    ],
)
def test_invalid_model_is_rejected_and_old_model_stays_active(
    registry, config, tmp_path, text, reason
):
    old_model, revision = registry.load_active_model(config, "tanks"), registry.get_revision()
    with pytest.raises(UserError, match=f"refused.*{reason}"):
        add_and_activate(registry, config, text)
    assert (
        reason in registry.list_audit_records()[-1].refusal
        and registry.list_audit_records()[-1].user == "engineer"
    )
    (tmp_path / "model.toml").write_text(text)
    with pytest.raises(UserError, match="refused"):
        registry.preview_active_model(config, "tanks")
    assert (registry.load_active_model(config, "tanks"), registry.get_revision()) == (
        old_model,
        revision,
    )
    assert add_and_activate(registry, config, build_level_model("dry")).id == "tanks-2"


def test_invalid_model_file_raises_without_previous_model(registry, config, tmp_path):
    (tmp_path / "model.toml").unlink()
    with pytest.raises(UserError, match="Cannot read the model"):
        registry.load_active_model(config, "tanks")


def test_activate_verifies_stored_model_digest(registry, config):
    old_model = registry.load_active_model(config, "tanks")
    model_id = registry.add(config, "tanks", build_level_model("dry"), "new.toml", **AUTHOR)
    with closing(sqlite3.connect(config.service.state_dir / "models.db")) as db, db:
        db.execute("UPDATE models SET text = replace(text, '< 8', '< 9') WHERE id = ?", (model_id,))
    with pytest.raises(UserError, match="damaged"):
        registry.activate(config, "tanks", model_id, **AUTHOR)
    assert registry.load_active_model(config, "tanks") == old_model


def test_concurrent_activations_get_distinct_ids_and_codes(config):
    def activate_numbered_model(number):
        return add_and_activate(
            ModelRegistry(config.service.state_dir), config, build_level_model(f"fault{number}")
        )

    with ThreadPoolExecutor(6) as pool:
        models = list(pool.map(activate_numbered_model, range(6)))
    codes = ModelRegistry(config.service.state_dir).load_active_model(config, "tanks").codes
    assert len({model.id for model in models}) == 6
    assert sorted(codes.values()) == [0, *range(2, 9)]
    assert all(model.codes.items() <= codes.items() for model in models)


def test_model_entry_fields_keep_external_names():
    assert " ".join(ModelEntry._fields) == "id template name added_s user states active"
