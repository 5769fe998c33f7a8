"""One entry of the audit trail."""

from typing import NamedTuple


class AuditRecord(NamedTuple):
    """The field names are CSV headers and API keys."""

    time_s: float  # UTC
    user: str
    source: str  # "opcua", "web", "cli" or "service"
    action: str  # an Action, or an operation outside the engine such as "activate_model"
    unit: str
    target: str
    old: str
    new: str
    refusal: str  # the reason for a rejection; empty if the action was executed
