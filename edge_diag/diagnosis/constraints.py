"""Elementary checks from which model validation is built."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence, Sized


class InconsistentModelError(ValueError):
    """One part of a model contradicts another."""


def check_unique(location: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InconsistentModelError(f"{location}: {name!r} comes twice")


def check_defined(location: str, names: Iterable[str], defined: Collection[str]) -> None:
    for name in names:
        if name not in defined:
            raise InconsistentModelError(f"{location}: {name!r} is not defined before it is used")


def check_length(location: str, values: Sized, length: int) -> None:
    if len(values) != length:
        raise InconsistentModelError(f"{location} must have {length} entries, not {len(values)}")


def check_distribution(location: str, probabilities: Sequence[float], length: int) -> None:
    check_length(location, probabilities, length)
    if abs(sum(probabilities) - 1) > 1e-4:
        raise InconsistentModelError(f"{location} must add up to 1")
