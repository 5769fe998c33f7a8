"""Whether a model may run on a unit."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence

from edge_diag.diagnosis.interface import DiagnosisModel
from edge_diag.errors import UserError
from edge_diag.settings.units import Unit

_MAX_KEY_LENGTH = 63  # a config's name has at most 64 characters, of which one may be a prefix
_NAME_KEYS: tuple[Callable[[str], str], ...] = (
    str,
    str.casefold,
    lambda name: re.sub(r"[\W_]", "", name.casefold())[:_MAX_KEY_LENGTH],
)


def check_model_compatibility(model: DiagnosisModel, unit: Unit, scan_s: float) -> None:
    """Raise `UserError` with the reason if `model` cannot run on `unit` every `scan_s`."""
    names = unit.list_value_names()
    signals = zip(model.signals, find_input_indices(model, unit), strict=True)
    trained = {names[index]: model.eng_units.get(signal, "") for signal, index in signals}
    check_eng_units(trained, unit.get_eng_units(), "the model")
    model.check_period(scan_s)


def check_eng_units(actual: Mapping[str, str], configured: Mapping[str, str], source: str) -> None:
    """Raise `UserError` if a signal's engineering unit in `source` differs from the config's."""
    for name, eng_unit in actual.items():
        expected = configured.get(name)
        if eng_unit and expected and _normalize_eng_unit(eng_unit) != _normalize_eng_unit(expected):
            raise UserError(
                f"{source} has {name} in {eng_unit!r}, and the config has it in {expected!r}; give "
                f"the signal the unit {eng_unit!r} again, or train on values in {expected!r}"
            )


def _normalize_eng_unit(text: str) -> str:
    """Make spellings such as m³/h and m3/h equal. Case is kept, for mW and MW."""
    return re.sub(r"\s|\^|°|deg", "", unicodedata.normalize("NFKC", text))


def match_signal_name(name: str, names: Sequence[str]) -> int | None:
    """Return the index of `name` in `names`, or None.

    Case and punctuation matter only where they tell two names apart, because exports change them.
    """
    for get_key in _NAME_KEYS:
        key = get_key(name)
        matches = [index for index, candidate in enumerate(names) if get_key(candidate) == key]
        if len(matches) == 1:
            return matches[0]
    return None


def find_input_indices(model: DiagnosisModel, unit: Unit) -> list[int]:
    """Return the index of each of the model's signals among the unit's values."""
    names = unit.list_value_names()
    indices = {signal: match_signal_name(signal, names) for signal in model.signals}
    if missing := [signal for signal, index in indices.items() if index is None]:
        raise UserError(
            f"the model needs {', '.join(map(repr, missing))}, and the unit has only "
            f"{', '.join(names)}; add or rename the signals, or train the model without them"
        )
    return [index for index in indices.values() if index is not None]
