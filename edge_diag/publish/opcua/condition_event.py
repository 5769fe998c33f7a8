"""The state of one condition, and the fields of the event that reports it (Part 9, 5.8.2)."""

import hashlib
import secrets
from functools import cached_property
from typing import NamedTuple

from asyncua import ua
from asyncua.ua import ObjectIds, Variant

from edge_diag.publish.opcua.address_space import SERVER_NODE_ID, make_node_id
from edge_diag.publish.opcua.alarm_flags import INHIBITED, RETAINED
from edge_diag.publish.opcua.status_codes import make_status_code
from edge_diag.publish.opcua.tag_values import to_datetime
from edge_diag.scan.layout import SERVICE
from edge_diag.scan.messages import MAX_SHELVE_S, AlarmFlag

SEVERITY_BY_PRIORITY = {"low": 200, "medium": 500, "high": 700, "urgent": 900}
CONDITION_ID_FIELD = ""  # the ConditionId is selected by an empty browse path

EventFields = dict[str, Variant]
"""Field values by browse path, such as `ActiveState/Id`."""


class Acknowledgement(NamedTuple):
    """The caller and the comment of an Acknowledge method call."""

    user: str = ""
    comment: str = ""


class ConditionState(NamedTuple):
    """The state of one alarm of one unit after its last change."""

    unit: str
    alarm: str
    priority: str
    message: str
    flags: AlarmFlag  # as defined in `alarm_flags`
    since_s: float  # the time of the last activation that the engine announced
    status: int  # the condition's Quality
    time_s: float
    nonce: bytes = b""  # makes the EventId unique
    acknowledgement: Acknowledgement = Acknowledgement()

    @property
    def occurrence_id(self) -> bytes:
        """The prefix of every EventId from one activation of the alarm until the next."""
        key = repr((self.unit, self.alarm, self.since_s))
        return hashlib.blake2b(key.encode(), digest_size=8).digest()

    @property
    def is_retained(self) -> bool:
        return bool(self.flags & RETAINED)

    def differs_from(self, other: "ConditionState") -> bool:
        """Return whether any field before `time_s` differs, which requires an event."""
        field_count = self._fields.index("time_s")
        return self[:field_count] != other[:field_count]


class ConditionEvent:
    """An event notification. Its fields are computed once, and only if a client needs them."""

    def __init__(self, state: ConditionState) -> None:
        self.unit, self.alarm = state.unit, state.alarm
        self._state = state

    @cached_property
    def fields(self) -> EventFields:
        state, flags = self._state, self._state.flags
        is_active, is_inhibited = AlarmFlag.ACTIVE in flags, bool(flags & INHIBITED)
        is_acknowledged = AlarmFlag.UNACKNOWLEDGED not in flags
        class_name = "System" if state.unit == SERVICE else "Process"
        class_id = getattr(ObjectIds, f"{class_name}ConditionClassType")
        shelving_name = "TimedShelved" if AlarmFlag.SHELVED in flags else "Unshelved"
        shelving_id = getattr(ObjectIds, f"ShelvedStateMachineType_{shelving_name}")
        # `since_s` does not record an activation during an inhibition.
        transition_s = state.since_s if is_active and not is_inhibited else None
        values = {
            CONDITION_ID_FIELD: make_node_id(f"{state.unit}.Alarms.{state.alarm}"),
            "EventId": state.occurrence_id + state.nonce,
            "SourceNode": make_node_id(state.unit),
            "SourceName": state.unit,
            "ConditionName": state.alarm,
            "ConditionClassId": make_node_id(class_id),
            "ConditionClassName": ua.LocalizedText(class_name),
            "BranchId": ua.NodeId(),
            "Retain": state.is_retained,
            "Quality": make_status_code(state.status),
            "Comment": ua.LocalizedText(state.acknowledgement.comment),
            "ClientUserId": state.acknowledgement.user,
            "InputNode": ua.NodeId(),
            "ActiveState/TransitionTime": to_datetime(transition_s) if transition_s else None,
            "SuppressedOrShelved": is_inhibited,
            "MaxTimeShelved": MAX_SHELVE_S * 1000.0,
            "ShelvingState/CurrentState": ua.LocalizedText(shelving_name),
            "ShelvingState/CurrentState/Id": make_node_id(shelving_id),
        }
        for name, value, labels in (
            ("EnabledState", True, ("Disabled", "Enabled")),
            ("ActiveState", is_active, ("Inactive", "Active")),
            ("AckedState", is_acknowledged, ("Unacknowledged", "Acknowledged")),
            ("SuppressedState", AlarmFlag.SUPPRESSED in flags, ("Unsuppressed", "Suppressed")),
        ):
            values[name], values[f"{name}/Id"] = ua.LocalizedText(labels[value]), value
        for name in ("Quality", "LastSeverity", "Comment"):
            values[f"{name}/SourceTimestamp"] = to_datetime(state.time_s)
        severity = SEVERITY_BY_PRIORITY[state.priority]
        return {
            **make_base_fields(ObjectIds.AlarmConditionType, state.message, severity, state.time_s),
            **{name: Variant(value) for name, value in values.items()},
            "LastSeverity": Variant.uint16(severity),
        }


def make_base_fields(event_type: int, message: str, severity: int, time_s: float) -> EventFields:
    """Return the BaseEventType fields of an event whose source is the Server object."""
    return {
        "EventId": Variant(secrets.token_bytes(16)),
        "EventType": Variant(make_node_id(event_type)),
        "SourceNode": Variant(SERVER_NODE_ID),
        "SourceName": Variant("Server"),
        "Time": Variant(to_datetime(time_s)),
        "ReceiveTime": Variant(to_datetime(time_s)),
        "Message": Variant(ua.LocalizedText(message)),
        "Severity": Variant.uint16(severity),
    }
