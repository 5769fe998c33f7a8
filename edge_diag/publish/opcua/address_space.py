"""The tree of the service's nodes. All units of a template share one tree."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from asyncua import ua
from asyncua.ua import ObjectIds

from edge_diag.publish.opcua.condition_fields import CHILD_FIELDS, CONDITION_FIELDS
from edge_diag.publish.opcua.eng_units import make_eu_information
from edge_diag.publish.opcua.tag import TagDefinition
from edge_diag.publish.opcua.tag_definitions import list_tags
from edge_diag.scan.layout import ScanLayout, TableLayout, TemplateLayout

NAMESPACE_URI = "urn:edge-diag"
NAMESPACE_INDEX = 2
EVENT_NOTIFIER = ua.EventNotifier.SubscribeToEvents.mask | ua.EventNotifier.HistoryRead.mask


def make_node_id(identifier: str | int) -> ua.NodeId:
    """Return a NodeId in the service's namespace for a string, or a standard one for a number."""
    namespace_index = NAMESPACE_INDEX if isinstance(identifier, str) else 0
    return ua.NodeId(identifier, namespace_index)  # type: ignore[arg-type]


SERVER_NODE_ID = make_node_id(ObjectIds.Server)


@dataclass(slots=True, eq=False)
class TreeNode:
    path: str  # relative to the unit; empty for the unit's object
    type_definition: int = ObjectIds.FolderType
    description: str = ""
    data_type: int | None = None  # None for an object
    tag: TagDefinition | None = None
    tag_index: int = 0  # into the block's tags; for a condition and its fields, that of `Active`
    constant: ua.Variant | None = None
    parent: "TreeNode | None" = None
    children: list["TreeNode"] = field(default_factory=list)
    alarm: str = ""  # set for a condition and its fields
    field_path: str = ""  # a key of CONDITION_FIELDS

    @property
    def is_property(self) -> bool:
        return self.type_definition == ObjectIds.PropertyType

    @property
    def node_class(self) -> ua.NodeClass:
        return ua.NodeClass.Object if self.data_type is None else ua.NodeClass.Variable

    @property
    def parent_reference_type(self) -> int:
        if self.is_property:
            return ObjectIds.HasProperty
        is_in_folder = self.parent is None or self.parent.type_definition == ObjectIds.FolderType
        return ObjectIds.Organizes if is_in_folder else ObjectIds.HasComponent

    def get_access_level(self, can_write: bool = True) -> int:
        """Return the AccessLevel mask, or with `can_write` false that of a read-only user."""
        level = ua.AccessLevel.CurrentRead.mask
        if self.tag and self.tag.action and can_write:
            level |= ua.AccessLevel.CurrentWrite.mask
        if self.tag and self.tag.history_column:
            level |= ua.AccessLevel.HistoryRead.mask
        return level

    def iter_children(self) -> Iterator["TreeNode"]:
        """Yield `children`, then any condition fields, which are created on demand."""
        yield from self.children
        if self.alarm:
            yield from map(self.make_field_node, CHILD_FIELDS[self.field_path])

    def make_field_node(self, field_path: str) -> "TreeNode":
        data_type, type_definition = CONDITION_FIELDS[field_path]
        return TreeNode(
            f"Alarms.{self.alarm}.{field_path}",
            type_definition,
            data_type=data_type,
            tag_index=self.tag_index,
            parent=self,
            alarm=self.alarm,
            field_path=field_path,
        )


class NodeRef(NamedTuple):
    """A tree node of one particular unit."""

    unit: str
    block_index: int
    row: int
    node: TreeNode

    @property
    def identifier(self) -> str:
        return f"{self.unit}.{self.node.path}" if self.node.path else self.unit

    @property
    def name(self) -> str:
        return self.node.path.rpartition(".")[2] or self.unit

    @property
    def browse_name(self) -> ua.QualifiedName:
        is_standard = self.node.is_property or self.node.field_path
        return ua.QualifiedName(self.name, 0 if is_standard else NAMESPACE_INDEX)

    def replace_node(self, node: TreeNode) -> "NodeRef":
        """Return a reference to `node` of the same unit."""
        return NodeRef(self.unit, self.block_index, self.row, node)


class NodeCatalog:
    """The tags and the node tree of each block of `layout`."""

    def __init__(self, layout: ScanLayout) -> None:
        self.layout = layout
        self.tags = [list_tags(layout, block) for block in layout.blocks]
        self._trees = [_build_tree(*pair) for pair in zip(layout.blocks, self.tags, strict=True)]

    def find_node(self, node_id: ua.NodeId) -> NodeRef | None:
        identifier = node_id.Identifier
        if node_id.NamespaceIndex != NAMESPACE_INDEX or not isinstance(identifier, str):
            return None
        unit, separator, path = identifier.partition(".")
        if unit not in self.layout.units or (separator and not path):
            return None
        block_index, row = self.layout.units[unit]
        tree = self._trees[block_index]
        node = tree.get(path) or _find_field_node(tree, path)
        return NodeRef(unit, block_index, row, node) if node else None

    def iter_units(self) -> Iterator[NodeRef]:
        for unit, (block_index, row) in self.layout.units.items():
            yield NodeRef(unit, block_index, row, self._trees[block_index][""])

    def iter_unit_nodes(self, unit: NodeRef) -> Iterator[NodeRef]:
        """Yield every node of `unit` except condition fields, parents first."""
        return map(unit.replace_node, self._trees[unit.block_index].values())


def _find_field_node(tree: dict[str, TreeNode], path: str) -> TreeNode | None:
    folder, _, remainder = path.partition(".")
    alarm, _, field_path = remainder.partition(".")
    node = tree.get(f"{folder}.{alarm}")
    if not (node and node.alarm and field_path in CONDITION_FIELDS):
        return None
    for prefix in accumulate(field_path.split("."), "{}.{}".format):
        node = node.make_field_node(prefix)
    return node


def _build_tree(block: TableLayout, tags: list[TagDefinition]) -> dict[str, TreeNode]:
    """Return the nodes of one unit of `block`, by path."""
    description = (
        block.settings.description if isinstance(block, TemplateLayout) else "edge-diag itself"
    )
    tree = {"": TreeNode("", ObjectIds.BaseObjectType, description)}

    def add_node(node: TreeNode) -> TreeNode:
        parent_path = node.path.rpartition(".")[0]
        node.parent = tree.get(parent_path) or add_node(TreeNode(parent_path))
        node.parent.children.append(node)
        tree[node.path] = node
        return node

    for index, tag in enumerate(tags):
        type_definition, data_type = _select_type_definition(tag), tag.variant_type.value
        add_node(TreeNode(tag.path, type_definition, tag.description, data_type, tag, index))
        for name, data_type, value in _list_properties(tag):
            constant = ua.Variant(value, ua.VariantType.ExtensionObject)
            path = f"{tag.path}.{name}"
            add_node(TreeNode(path, ObjectIds.PropertyType, data_type=data_type, constant=constant))
    for alarm in block.alarms:
        condition = tree[f"Alarms.{alarm.name}"]
        condition.type_definition = ObjectIds.AlarmConditionType
        condition.description, condition.alarm = alarm.message, alarm.name
        condition.tag_index = tree[f"{condition.path}.Active"].tag_index
    return tree


def _select_type_definition(tag: TagDefinition) -> int:
    if tag.is_property:
        return ObjectIds.PropertyType
    if tag.enum_names:
        return ObjectIds.MultiStateValueDiscreteType
    if tag.eu_range:
        return ObjectIds.AnalogItemType
    if tag.eng_unit and tag.variant_type is ua.VariantType.Double:
        return ObjectIds.BaseAnalogType
    return ObjectIds.BaseDataVariableType


def _list_properties(tag: TagDefinition) -> Iterator[tuple[str, int, object]]:
    """Yield the name, data type and value of each constant property of `tag`."""
    if tag.eu_range:
        yield "EURange", ObjectIds.Range, ua.Range(*map(ua.Double, tag.eu_range))
    if tag.eng_unit and tag.variant_type is ua.VariantType.Double:
        yield "EngineeringUnits", ObjectIds.EUInformation, make_eu_information(tag.eng_unit)
    if tag.enum_names:
        enum_values = [
            ua.EnumValueType(ua.Int64(code), ua.LocalizedText(name))
            for code, name in sorted(tag.enum_names.items())
        ]
        yield "EnumValues", ObjectIds.EnumValueType, enum_values
