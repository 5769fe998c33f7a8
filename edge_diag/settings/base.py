"""The base class and field types of the config's tables."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    Strict,
    ValidationInfo,
)


class ConfigTable(BaseModel):
    """A TOML table. The string under each field is its entry in the config reference."""

    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


class Problem(NamedTuple):
    """A validation error at the dotted config key `key`."""

    key: str
    message: str


def prefix_keys(prefix: str, problems: Iterable[Problem]) -> Iterator[Problem]:
    """Convert the keys of `problems` from relative to the table `prefix` to absolute."""
    return (Problem(f"{prefix}.{key}", message) for key, message in problems)


def _validate_name(text: str) -> str:
    if not re.fullmatch(r"[^\W\d]\w{0,63}", text):
        raise ValueError(
            "a name has up to 64 letters, digits and underscores, and does not start with a digit"
        )
    return text


def _validate_span(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError("write [low, high], with low below high")
    return pair


def make_validation_context(config_directory: Path) -> dict[str, Any]:
    """Return the pydantic context in which relative paths are relative to `config_directory`."""
    return {"folder": config_directory}


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    context: dict[str, Any] = info.context or {}
    return Path(context.get("folder", "")) / path


Name = Annotated[str, AfterValidator(_validate_name)]
Number = Annotated[float, Strict()]  # strict, so that `true` is not converted to 1
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Port = Annotated[int, Strict(), Field(ge=1, le=65535)]
NumberRange = Annotated[tuple[Number, Number], AfterValidator(_validate_span)]
FilePath = Annotated[Path, AfterValidator(_resolve_path)]
"""A path that is absolute, or relative to the directory of the config file."""
