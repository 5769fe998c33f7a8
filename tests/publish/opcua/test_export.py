import csv
from pathlib import Path
from xml.etree import ElementTree

import pytest
from asyncua import Server, ua

from edge_diag.publish.opcua.address_space import NodeCatalog
from edge_diag.publish.opcua.export import export_csv, export_nodeset
from edge_diag.publish.opcua.status_codes import STATUS_BY_QUALITY, STATUS_BY_REJECTION_REASON
from edge_diag.scan.layout import ScanLayout
from tests.support.engine_harness import load_tank_plant, write_config
from tests.support.opcua import get_node, make_level_model


def read_csv_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


async def test_csv_export_matches_served_tags(server, client, tmp_path):
    count = export_csv(NodeCatalog(server.view.layout), tmp_path / "tags.csv")
    rows = read_csv_rows(tmp_path / "tags.csv")
    assert len(rows) == count > 100
    for row in rows.values():
        tag = client.get_node(row["node_id"])
        assert (await tag.read_data_type_as_variant_type()).name == row["data_type"]
        is_writable = ua.AccessLevel.CurrentWrite in await tag.get_access_level()
        assert is_writable == (row["access"] == "read-write")
    setpoint = rows["tanks.Control.level.Setpoint"]
    assert (setpoint["unit"], setpoint["low"], setpoint["high"]) == ("cm", "2", "26")
    assert "2: leak" in rows["tanks.Diagnosis.StateCode"]["values"]


@pytest.mark.slow
async def test_nodeset_export_imports_into_another_server(server, client, tmp_path):
    export_nodeset(NodeCatalog(server.view.layout), tmp_path / "tags.xml")
    other_server = Server()
    await other_server.init()
    imported = await other_server.import_xml(tmp_path / "tags.xml")
    names = ("BrowseName", "NodeClass", "DataType", "AccessLevel")
    attributes = [ua.AttributeIds[name] for name in names]
    assert len(imported) > 150
    for node_id in imported:
        served_node, imported_node = (
            get_node(client, node_id.Identifier),
            other_server.get_node(node_id),
        )
        attribute_ids = list(attributes)
        if node_id.Identifier.endswith(("EURange", "EngineeringUnits", "EnumValues")):
            attribute_ids.append(ua.AttributeIds.Value)
        pair = [
            [result.Value.Value for result in await n.read_attributes(attribute_ids)]
            for n in (served_node, imported_node)
        ]
        assert pair[0] == pair[1]
        assert (await served_node.get_parent()).nodeid == (await imported_node.get_parent()).nodeid


def test_states_differing_in_punctuation_get_distinct_tags(tmp_path):
    model = make_level_model("a-b").model_copy(update={"codes": {"normal": 0, "a b": 2, "a-b": 3}})
    plant = load_tank_plant(tmp_path).model_copy(update={"models": {"tanks": model}})
    assert NodeCatalog(ScanLayout(plant)).find_node(
        ua.NodeId("tanks.Diagnosis.States.a_b-3.Active", 2)
    )


def test_export_command_escapes_text_and_activates_no_model(run_cli, tmp_path):
    (tmp_path / "model.toml").write_text(make_level_model().text)
    changes = {"units.tanks.count": 2, "units.tanks.stride": 8, "units.tanks.model": "model.toml"}
    changes["units.tanks.signals.pump.description"] = '=1+1, "<b>" & \x01'
    config = str(write_config(tmp_path, changes))
    for name in ("tags.csv", "tags.XML"):
        result = run_cli("tags", "export", config, "-o", tmp_path / name)
        assert f"Wrote {len(read_csv_rows(tmp_path / 'tags.csv'))} tags" in result.output
    rows = read_csv_rows(tmp_path / "tags.csv")
    assert rows["tanks2.Signals.pump"]["description"].startswith('\'=1+1, "<b>"')
    assert "tanks2.Alarms.leak.Active" in rows
    element = ElementTree.parse(tmp_path / "tags.XML").find(
        "*[@NodeId='ns=1;s=tanks2.Signals.pump']"
    )
    assert element.findtext("{*}Description") == '=1+1, "<b>" &  '
    assert not (tmp_path / "state").exists()
    result = run_cli("tags", "export", config, "-o", config, exit_code=1)
    assert "edge-diag.csv for a tag list" in result.output


def test_manual_lists_every_tag_and_status(tmp_path):
    manual = (Path(__file__).parents[3] / "docs/reference/opcua.md").read_text("utf-8")
    plant = load_tank_plant(tmp_path).model_copy(update={"models": {"tanks": make_level_model()}})
    tags = [tag for tags in NodeCatalog(ScanLayout(plant)).tags for tag in tags]
    names = {tag.path.rpartition(".")[2] for tag in tags if not tag.path.startswith("Signals.")}
    statuses = {*STATUS_BY_QUALITY.values(), *STATUS_BY_REJECTION_REASON.values()} - {
        ua.StatusCodes.Good
    }
    names |= {ua.StatusCode(status).name for status in statuses}
    assert [name for name in names if f"{name}`" not in manual] == []
