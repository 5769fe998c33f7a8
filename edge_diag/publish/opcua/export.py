"""The tag list for a SCADA's engineering tool, as CSV or as NodeSet2 XML (Part 6, Annex F)."""

import re
from collections.abc import Iterator
from dataclasses import fields
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from asyncua import ua
from asyncua.ua import ObjectIds

from edge_diag.common.files import atomic_write, check_output_is_not_input
from edge_diag.control.rules.files import read_rules
from edge_diag.errors import UserError
from edge_diag.publish.opcua.address_space import (
    EVENT_NOTIFIER,
    NAMESPACE_INDEX,
    NAMESPACE_URI,
    NodeCatalog,
    NodeRef,
)
from edge_diag.publish.opcua.tag import TagDefinition
from edge_diag.recordings.csv_writer import write_csv
from edge_diag.scan.layout import ScanLayout
from edge_diag.scan.plant import Plant
from edge_diag.settings.config import Config
from edge_diag.store.model_registry import ModelRegistry

CSV_HEADER = (
    "name",
    "node_id",
    "data_type",
    "access",
    "unit",
    "low",
    "high",
    "values",
    "history",
    "description",
)

_ROWS_PER_CHUNK = 20_000
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_UNIT_PLACEHOLDER = "\U000f0000"  # a private-use character that is replaced by each unit's name
_NODESET_HEADER = f"""<?xml version="1.0" encoding="utf-8"?>
<UANodeSet xmlns="http://opcfoundation.org/UA/2011/03/UANodeSet.xsd"
 xmlns:uax="http://opcfoundation.org/UA/2008/02/Types.xsd">
<NamespaceUris><Uri>{NAMESPACE_URI}</Uri></NamespaceUris>
<Models><Model ModelUri="{NAMESPACE_URI}" Version="1" PublicationDate="2027-01-01T00:00:00Z">
<RequiredModel ModelUri="http://opcfoundation.org/UA/" Version="1.04"
 PublicationDate="2019-05-01T00:00:00Z"/></Model></Models>
<Aliases/>
"""


def export_tags(config: Config, config_path: Path, output_path: Path) -> int:
    """Write the tags of `config` in the format of `output_path`'s suffix, and return their number.

    The tags are those of the models that the service would run. No model is activated.
    """
    export = {".csv": export_csv, ".xml": export_nodeset}.get(output_path.suffix.lower())
    if export is None:
        raise UserError(
            f"Unsupported output format: {output_path.name}. "
            f"Use {output_path.stem}.csv for a tag list, or {output_path.stem}.xml for NodeSet2."
        )
    rule_paths = [advice.rules for unit in config.units.values() for advice in unit.advice.values()]
    check_output_is_not_input(output_path, [config_path, *rule_paths])
    registry = ModelRegistry(config.service.state_dir)
    plant = Plant(
        config=config,
        models={
            name: model
            for name in config.units
            if (model := registry.preview_active_model(config, name))
        },
        rules={str(path): read_rules(path) for path in rule_paths},
    )
    return export(NodeCatalog(ScanLayout(plant)), output_path)


def export_csv(catalog: NodeCatalog, path: Path) -> int:
    """Write one row for each tag to `path`, and return the number of tags."""
    rows = _iter_csv_rows(catalog)
    with write_csv(path, CSV_HEADER) as writer:
        while chunk := list(islice(rows, _ROWS_PER_CHUNK)):
            writer.write(list(zip(*chunk, strict=True)))
    return writer.row_count


def export_nodeset(catalog: NodeCatalog, path: Path) -> int:
    """Write all nodes to `path`, with namespace index 1, and return the number of tags."""
    block_xml: dict[int, str] = {}  # rendered once for all units of a block
    tag_count = 0
    with atomic_write(path) as file:
        file.write(_NODESET_HEADER.encode())
        for unit in catalog.iter_units():
            if unit.block_index not in block_xml:
                elements = map(
                    _build_node_element,
                    catalog.iter_unit_nodes(unit._replace(unit=_UNIT_PLACEHOLDER)),
                )
                text = "".join(tostring(element, "unicode") + "\n" for element in elements)
                block_xml[unit.block_index] = _INVALID_XML_CHARACTERS.sub(" ", text)
            file.write(block_xml[unit.block_index].replace(_UNIT_PLACEHOLDER, unit.unit).encode())
            tag_count += sum(not tag.is_property for tag in catalog.tags[unit.block_index])
        file.write(b"</UANodeSet>\n")
    return tag_count


def _iter_csv_rows(catalog: NodeCatalog) -> Iterator[tuple[str, ...]]:
    block_cells = [
        [(tag.path, _format_csv_cells(tag)) for tag in tags if not tag.is_property]
        for tags in catalog.tags
    ]
    for unit in catalog.iter_units():
        for path, cells in block_cells[unit.block_index]:
            name = f"{unit.unit}.{path}"
            yield name, f"ns={NAMESPACE_INDEX};s={name}", *cells


def _format_csv_cells(tag: TagDefinition) -> tuple[str, ...]:
    low, high = (f"{limit:.15g}" for limit in tag.eu_range) if tag.eu_range else ("", "")
    names = " | ".join(f"{code}: {name}" for code, name in sorted((tag.enum_names or {}).items()))
    access, history = "read-write" if tag.action else "read", "yes" if tag.history_column else "no"
    return tag.variant_type.name, access, tag.eng_unit, low, high, names, history, tag.description


def _build_node_element(ref: NodeRef) -> Element:
    node = ref.node
    element = Element("UAObject" if node.data_type is None else "UAVariable")
    element.set("NodeId", f"ns=1;s={ref.identifier}")
    element.set("BrowseName", ref.name if node.is_property else f"1:{ref.name}")
    parent = f"i={ObjectIds.ObjectsFolder}"
    if node.parent:
        parent = f"ns=1;s={ref.replace_node(node.parent).identifier}"
        element.set("ParentNodeId", parent)
    else:
        element.set("EventNotifier", str(EVENT_NOTIFIER))
    SubElement(element, "DisplayName").text = ref.name
    if node.description:
        SubElement(element, "Description").text = node.description
    references = SubElement(element, "References")
    reference_type = f"i={ObjectIds.HasTypeDefinition}"
    # The export omits the condition fields, so an alarm is a plain object.
    definition = ObjectIds.BaseObjectType if node.alarm else node.type_definition
    SubElement(references, "Reference", ReferenceType=reference_type).text = f"i={definition}"
    reference_type = f"i={node.parent_reference_type}"
    SubElement(
        references, "Reference", ReferenceType=reference_type, IsForward="false"
    ).text = parent
    if node.data_type is not None:
        element.set("DataType", f"i={node.data_type}")
        for attribute in ("AccessLevel", "UserAccessLevel"):
            element.set(attribute, str(node.get_access_level()))
        if node.tag and node.tag.history_column:
            element.set("Historizing", "true")
    if node.constant:
        container, structures = SubElement(element, "Value"), [node.constant.Value]
        if node.constant.is_array:
            element.set("ValueRank", "1")
            container = SubElement(container, "uax:ListOfExtensionObject")
            structures = node.constant.Value
        container.extend(map(_build_extension_object, structures))
    return element


def _build_extension_object(structure: ua.Range | ua.EUInformation | ua.EnumValueType) -> Element:
    name = type(structure).__name__
    element = Element("uax:ExtensionObject")
    encoding = getattr(ObjectIds, f"{name}_Encoding_DefaultXml")
    SubElement(SubElement(element, "uax:TypeId"), "uax:Identifier").text = f"i={encoding}"
    body = SubElement(SubElement(element, "uax:Body"), f"uax:{name}")
    for field in fields(structure):
        value = getattr(structure, field.name)
        if not isinstance(value, ua.LocalizedText):
            SubElement(body, f"uax:{field.name}").text = str(value)
        elif value.Text:
            SubElement(SubElement(body, f"uax:{field.name}"), "uax:Text").text = value.Text
    return element
