"""The where clause and the select clauses of an EventFilter (Part 4, 7.7 and 7.22.3)."""

import operator
from collections.abc import Callable
from typing import Any

from asyncua import ua
from asyncua.ua import FilterOperator, StatusCodes

from edge_diag.publish.opcua.condition_event import CONDITION_ID_FIELD, EventFields
from edge_diag.publish.opcua.standard_nodes import is_subtype

MAX_TERMS = 2000

_OPERATORS: dict[FilterOperator, Callable[..., object]] = {
    FilterOperator.Equals: operator.eq,
    FilterOperator.GreaterThan: operator.gt,
    FilterOperator.LessThan: operator.lt,
    FilterOperator.GreaterThanOrEqual: operator.ge,
    FilterOperator.LessThanOrEqual: operator.le,
    FilterOperator.IsNull: lambda value: value is None,
    FilterOperator.Not: lambda value: None if value is None else not value,
    FilterOperator.Between: lambda value, low, high: low <= value <= high,
    FilterOperator.InList: lambda value, *choices: value in choices,
    FilterOperator.And: lambda first, second: first and second,
    FilterOperator.Or: lambda first, second: first or second,
    FilterOperator.BitwiseAnd: operator.and_,
    FilterOperator.BitwiseOr: operator.or_,
    FilterOperator.OfType: lambda supertype, event_type: is_subtype(event_type, supertype),
}
_NULL = ua.Variant()


class EventSelector:
    def __init__(self, event_filter: object) -> None:
        """Raise UaStatusCodeError for an unsupported filter, which would silently drop alarms."""
        if not isinstance(event_filter, ua.EventFilter) or not event_filter.SelectClauses:
            raise ua.UaStatusCodeError(StatusCodes.BadEventFilterInvalid)
        self._elements = elements = event_filter.WhereClause.Elements or []
        term_count = sum(1 + len(element.FilterOperands or ()) for element in elements)
        if term_count + len(event_filter.SelectClauses) > MAX_TERMS:
            raise ua.UaStatusCodeError(StatusCodes.BadEventFilterInvalid)
        self._selected_fields = [_get_field_path(clause) for clause in event_filter.SelectClauses]
        for index, element in enumerate(elements):
            if element.FilterOperator not in _OPERATORS:
                raise ua.UaStatusCodeError(StatusCodes.BadMonitoredItemFilterUnsupported)
            operands = element.FilterOperands or ()
            if not operands or not all(
                _is_valid_operand(operand, index, len(elements)) for operand in operands
            ):
                raise ua.UaStatusCodeError(StatusCodes.BadEventFilterInvalid)

    def select_fields(self, fields: EventFields) -> list[ua.Variant]:
        return [
            _NULL if name is None else fields.get(name, _NULL) for name in self._selected_fields
        ]

    def matches_event(self, fields: EventFields) -> bool:
        """Evaluate the where clause in reverse order, as elements refer only to later ones."""
        results: dict[int, object] = {}
        for index, element in reversed(list(enumerate(self._elements))):
            operands = [
                _evaluate_operand(operand, fields, results) for operand in element.FilterOperands
            ]
            if element.FilterOperator == FilterOperator.OfType:
                operands.append(fields["EventType"].Value)
            try:
                results[index] = _OPERATORS[element.FilterOperator](*operands)
            except (TypeError, AttributeError):  # incomparable operands give null, as in SQL
                results[index] = None
        return bool(results.get(0, True))


def _is_valid_operand(operand: object, index: int, element_count: int) -> bool:
    if isinstance(operand, ua.ElementOperand):
        return index < int(operand.Index) < element_count
    return isinstance(operand, ua.LiteralOperand | ua.SimpleAttributeOperand)


def _evaluate_operand(operand: Any, fields: EventFields, results: dict[int, object]) -> object:
    if isinstance(operand, ua.ElementOperand):
        return results[operand.Index]
    if isinstance(operand, ua.LiteralOperand):
        return operand.Value.Value
    name = _get_field_path(operand)
    return None if name is None else fields.get(name, _NULL).Value


def _get_field_path(operand: ua.SimpleAttributeOperand) -> str | None:
    path = "/".join(step.Name or "" for step in operand.BrowsePath or ())
    is_condition_id = path == CONDITION_ID_FIELD and operand.AttributeId == ua.AttributeIds.NodeId
    return (
        path if is_condition_id or (path and operand.AttributeId == ua.AttributeIds.Value) else None
    )
