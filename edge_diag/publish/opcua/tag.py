"""The definition of a tag: its column in a scan's table, and how the server publishes it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, IntEnum, auto

from asyncua.ua import VariantType

from edge_diag.arrays import Floats
from edge_diag.publish.live_state import LiveState
from edge_diag.scan.messages import Action

TextRenderer = Callable[[Floats, LiveState], str]
"""Returns the value of a text tag, given its unit's table row and the live state."""


class StatusSource(Enum):
    """What determines a tag's status code, in addition to stopped scans and a NaN value."""

    NONE = auto()
    QUALITY = auto()  # `quality_column`
    LINK = auto()  # `quality_column`, only if it is NO_LINK or CPU_STOPPED
    DIAGNOSIS = auto()  # `quality_column`; Bad without a diagnosis
    EXPLANATION = auto()  # `quality_column`; Good without a diagnosis, to give the reason
    ALARM = auto()  # the qualities of the alarm's inputs; Uncertain at worst while it is active
    ALWAYS_GOOD = auto()  # Good even if scans have stopped


class ServiceMetric(IntEnum):
    """Negative indices of the columns that the server appends to the service's table."""

    HEARTBEAT = -6
    HEALTH = -5
    LATENESS_MS = -4
    DURATION_MS = -3
    MISSED_SCANS = -2
    DROPPED_SCANS = -1


@dataclass(frozen=True, slots=True)
class TagDefinition:
    path: str  # the NodeId's identifier without the prefix "<unit>."
    variant_type: VariantType
    column: int
    description: str
    status_source: StatusSource = StatusSource.NONE
    quality_column: int = 0
    value_map: Mapping[int, int] | None = None  # column value to published value; default 0
    render_text: TextRenderer | None = None
    is_volatile: bool = False  # the text can change while the value of `column` does not
    eng_unit: str = ""
    eu_range: tuple[float, float] | None = None
    enum_names: Mapping[int, str] | None = None
    action: Action | None = None  # the command that a write submits
    target: str = ""  # the target of that command
    history_column: str | None = None
    link_signal: str | None = None  # for StatusSource.LINK, the history column with the quality
    is_property: bool = False


def map_enum_names(enum_type: type[IntEnum]) -> dict[int, str]:
    """Return the `enum_names` of a tag whose values are members of `enum_type`."""
    return {member.value: member.name.lower() for member in enum_type}
