"""The standard nodes of a condition. Each variable has the value of the same event field."""

from typing import NamedTuple

from asyncua.ua import ObjectIds as Ids


class FieldType(NamedTuple):
    data_type: int | None  # None for an object
    type_definition: int = Ids.PropertyType


def _define_two_state_variable(name: str) -> dict[str, FieldType]:
    return {
        name: FieldType(Ids.LocalizedText, Ids.TwoStateVariableType),
        f"{name}.Id": FieldType(Ids.Boolean),
    }


def _define_condition_variable(name: str, data_type: int) -> dict[str, FieldType]:
    timestamp = FieldType(Ids.UtcTime)
    return {
        name: FieldType(data_type, Ids.ConditionVariableType),
        f"{name}.SourceTimestamp": timestamp,
    }


CONDITION_FIELDS = {
    "EventId": FieldType(Ids.ByteString),
    "EventType": FieldType(Ids.NodeId),
    "SourceNode": FieldType(Ids.NodeId),
    "SourceName": FieldType(Ids.String),
    "Time": FieldType(Ids.UtcTime),
    "ReceiveTime": FieldType(Ids.UtcTime),
    "Message": FieldType(Ids.LocalizedText),
    "Severity": FieldType(Ids.UInt16),
    "ConditionClassId": FieldType(Ids.NodeId),
    "ConditionClassName": FieldType(Ids.LocalizedText),
    "ConditionName": FieldType(Ids.String),
    "BranchId": FieldType(Ids.NodeId),
    "Retain": FieldType(Ids.Boolean),
    "ClientUserId": FieldType(Ids.String),
    "InputNode": FieldType(Ids.NodeId),
    "SuppressedOrShelved": FieldType(Ids.Boolean),
    "MaxTimeShelved": FieldType(Ids.Duration),
    **_define_condition_variable("Quality", Ids.StatusCode),
    **_define_condition_variable("LastSeverity", Ids.UInt16),
    **_define_condition_variable("Comment", Ids.LocalizedText),
    **_define_two_state_variable("EnabledState"),
    **_define_two_state_variable("ActiveState"),
    **_define_two_state_variable("AckedState"),
    **_define_two_state_variable("SuppressedState"),
    "ShelvingState": FieldType(None, Ids.ShelvedStateMachineType),
    "ShelvingState.CurrentState": FieldType(Ids.LocalizedText, Ids.FiniteStateVariableType),
    "ShelvingState.CurrentState.Id": FieldType(Ids.NodeId),
}

CHILD_FIELDS = {
    parent_path: [path for path in CONDITION_FIELDS if path.rpartition(".")[0] == parent_path]
    for parent_path in ("", *CONDITION_FIELDS)
}

METHODS_BY_TYPE = {
    Ids.AlarmConditionType: [Ids.AcknowledgeableConditionType_Acknowledge],
    Ids.ShelvedStateMachineType: [
        Ids.ShelvedStateMachineType_TimedShelve,
        Ids.ShelvedStateMachineType_Unshelve,
    ],
}
"""The supported methods of each object type. All alarms share the type's method nodes."""
