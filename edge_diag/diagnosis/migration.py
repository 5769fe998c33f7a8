"""Conversion of a version 1 model file to the current schema."""

from typing import Any

_DESCRIPTOR_KEYS = {"of": "source", "minus": "subtrahend", "floor": "offset"}
_VIEW_KEYS = {"freedom": "degrees_of_freedom", "floor": "max_penalty"}
_NIC_KEYS = {"cap": "clip_limit", "release": "hysteresis"}
_HMM_KEYS = {"settle_samples": "warmup_samples", "doubt": "switch_threshold"}


def migrate_version_1(document: dict[str, Any]) -> None:
    """Rename the keys of `document` in place. Malformed parts are left for validation to report."""
    document["version"] = 2
    _rename_keys(document.get("hmm"), _HMM_KEYS)
    for descriptor in _list_objects(document.get("descriptors")):
        _rename_keys(descriptor, _DESCRIPTOR_KEYS)
    for view in _list_objects(document.get("views")):
        _rename_keys(view, _VIEW_KEYS)
        for nic in _list_objects([view.get("nic")]):
            _rename_keys(nic, _NIC_KEYS)
            nic["applies_to"] = "normal" if nic.pop("yields_to_faults", False) else "all"


def _list_objects(values: object) -> list[dict[str, Any]]:
    return [value for value in values if isinstance(value, dict)] if type(values) is list else []


def _rename_keys(part: object, new_keys: dict[str, str]) -> None:
    if isinstance(part, dict):
        for old_key in new_keys.keys() & part.keys():
            part[new_keys[old_key]] = part.pop(old_key)
