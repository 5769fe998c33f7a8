"""The Write and Call services, which submit commands. Each attempt on a tag or alarm is audited."""

from asyncua import ua
from asyncua.ua import ObjectIds, StatusCodes, VariantType

from edge_diag.publish.commands import Actor, CommandDispatcher, RequestRejectedError
from edge_diag.publish.opcua.read_service import NodeReader
from edge_diag.publish.opcua.sessions import ServerSession
from edge_diag.publish.opcua.status_codes import STATUS_BY_REJECTION_REASON
from edge_diag.scan.messages import Action, AlarmFlag
from edge_diag.security.roles import Role

_REFRESH = ObjectIds.ConditionType_ConditionRefresh
_REFRESH_ITEM = ObjectIds.ConditionType_ConditionRefresh2
_ACKNOWLEDGE = ObjectIds.AcknowledgeableConditionType_Acknowledge
_SHELVE = ObjectIds.ShelvedStateMachineType_TimedShelve
_UNSHELVE = ObjectIds.ShelvedStateMachineType_Unshelve

_ARGUMENT_TYPES: dict[object, list[VariantType]] = {
    _REFRESH: [VariantType.UInt32],
    _REFRESH_ITEM: [VariantType.UInt32, VariantType.UInt32],
    _ACKNOWLEDGE: [VariantType.ByteString, VariantType.LocalizedText],
    _SHELVE: [VariantType.Double],
    _UNSHELVE: [],
}
_UNSUPPORTED_METHOD_STATUSES: dict[object, int] = {
    ObjectIds.ConditionType_Enable: StatusCodes.BadConditionAlreadyEnabled,
    ObjectIds.ConditionType_Disable: StatusCodes.BadNotSupported,
    ObjectIds.ConditionType_AddComment: StatusCodes.BadNotSupported,
    ObjectIds.ShelvedStateMachineType_OneShotShelve: StatusCodes.BadNotSupported,
}
_METHOD_ALIASES = {
    ObjectIds.AlarmConditionType_ShelvingState_TimedShelve: _SHELVE,
    ObjectIds.AlarmConditionType_ShelvingState_Unshelve: _UNSHELVE,
}


class WriteService:
    """Executes one operation of a Write or Call request, and returns its status code."""

    def __init__(self, reader: NodeReader, commands: CommandDispatcher) -> None:
        self._reader, self._conditions, self._commands = reader, reader.conditions, commands

    async def write_value(self, actor: Actor, write: ua.WriteValue) -> int:
        ref = self._reader.values.catalog.find_node(write.NodeId)
        if ref is None:
            exists = self._reader.has_node(write.NodeId)
            return StatusCodes.BadNotWritable if exists else StatusCodes.BadNodeIdUnknown
        tag, variant = ref.node.tag, write.Value.Value or ua.Variant()
        # The Write service performs no type conversion (Part 4, 5.11.4).
        has_tag_type = tag and variant.VariantType == tag.variant_type and not variant.is_array
        value = variant.Value
        if not has_tag_type:
            value = f"{variant.VariantType.name} {value!s:.100}"
        if not (tag and tag.action and write.AttributeId == ua.AttributeIds.Value):
            reason, status = "the attribute is read-only", StatusCodes.BadNotWritable
        elif write.IndexRange or (write.Value.StatusCode and write.Value.StatusCode.value):
            reason = "the value has a status code or an index range"
            status = StatusCodes.BadWriteNotSupported
        elif not has_tag_type and actor.role >= Role.OPERATOR:  # a viewer gets access denied
            reason = f"the data type must be {tag.variant_type.name}"
            status = StatusCodes.BadTypeMismatch
        else:
            return await self._submit_command(actor, tag.action, ref.unit, tag.target, value)
        self._commands.record_audit(
            actor, Action.WRITE, ref.unit, ref.node.path, "", str(value), reason
        )
        return status

    async def call_method(self, session: ServerSession, call: ua.CallMethodRequest) -> int:
        if not self._reader.has_node(call.ObjectId):
            return StatusCodes.BadNodeIdUnknown
        method = call.MethodId.Identifier
        if call.MethodId.NamespaceIndex != 0 or not isinstance(method, int):
            return StatusCodes.BadMethodInvalid
        method_id = _METHOD_ALIASES.get(method, method)
        if method_id not in _ARGUMENT_TYPES:
            return _UNSUPPORTED_METHOD_STATUSES.get(method_id, StatusCodes.BadMethodInvalid)
        variants = call.InputArguments or []
        if status := _validate_arguments(variants, _ARGUMENT_TYPES[method_id]):
            return status
        arguments = [variant.Value for variant in variants]
        if method_id in (_REFRESH, _REFRESH_ITEM):
            try:
                event_items = session.subscriptions[arguments[0]].event_items
            except ua.UaStatusCodeError as error:
                return int(error.code)
            return event_items.refresh(self._conditions.list_retained_events(), *arguments[1:])

        ref = self._reader.values.catalog.find_node(call.ObjectId)
        valid_field_paths = ("",) if method_id == _ACKNOWLEDGE else ("", "ShelvingState")
        if not (ref and ref.node.alarm and ref.node.field_path in valid_field_paths):
            return StatusCodes.BadMethodInvalid
        actor, unit, alarm = session.actor, ref.unit, ref.node.alarm
        if method_id == _ACKNOWLEDGE:
            return await self._acknowledge_alarm(actor, unit, alarm, *arguments)
        duration_s = arguments[0] / 1000 if method_id == _SHELVE else 0.0
        status = await self._submit_command(actor, Action.SHELVE, unit, alarm, duration_s)
        is_out_of_range = status == StatusCodes.BadOutOfRange
        return StatusCodes.BadShelvingTimeOutOfRange if is_out_of_range else status

    async def _acknowledge_alarm(
        self,
        actor: Actor,
        unit: str,
        alarm: str,
        event_id: bytes | None,
        comment: ua.LocalizedText | None,
    ) -> int:
        if actor.role < Role.OPERATOR:  # rejected and audited without revealing the alarm's state
            return await self._submit_command(actor, Action.ACKNOWLEDGE, unit, alarm, True)
        state = self._conditions.get_state(unit, alarm)
        if not (event_id or b"").startswith(state.occurrence_id):
            reason = "the EventId belongs to another activation of the alarm"
            status = StatusCodes.BadEventIdUnknown
        elif AlarmFlag.UNACKNOWLEDGED not in state.flags:
            reason = "the alarm is already acknowledged"
            status = StatusCodes.BadConditionBranchAlreadyAcked
        else:
            text = comment.Text or "" if comment else ""
            with self._conditions.attach_comment(state, actor.name, text):
                status = await self._submit_command(actor, Action.ACKNOWLEDGE, unit, alarm, True)
            if status == StatusCodes.Good and text:
                self._commands.record_audit(actor, "comment", unit, alarm, "", text, "")
            return status
        self._commands.record_audit(actor, Action.ACKNOWLEDGE, unit, alarm, "", "1", reason)
        return status

    async def _submit_command(
        self, actor: Actor, action: Action, unit: str, target: str, value: object
    ) -> int:
        try:
            await self._commands.submit(actor, action, unit, target, value)
        except RequestRejectedError as rejection:
            return STATUS_BY_REJECTION_REASON[rejection.reason]
        return StatusCodes.Good


def _validate_arguments(arguments: list[ua.Variant], types: list[VariantType]) -> int:
    """Return Good if `arguments` are scalars of the given `types`, or else a Bad status."""
    if len(arguments) < len(types):
        return StatusCodes.BadArgumentsMissing
    if len(arguments) > len(types):
        return StatusCodes.BadTooManyArguments
    for argument, expected_type in zip(arguments, types, strict=True):
        actual_type = argument.VariantType
        is_null_text = (expected_type, actual_type) == (VariantType.LocalizedText, VariantType.Null)
        if argument.is_array or (actual_type != expected_type and not is_null_text):
            return StatusCodes.BadInvalidArgument
    return StatusCodes.Good
