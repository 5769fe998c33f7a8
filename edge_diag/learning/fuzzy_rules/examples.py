"""Training examples for rule learning, from an `A A C ;` file or a recording."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from edge_diag.arrays import Floats
from edge_diag.common.formatting import format_name_list
from edge_diag.common.text_encoding import open_text
from edge_diag.control.rules.rule_base import MAX_NUMBER, MAX_VARIABLES, make_identifier
from edge_diag.errors import UserError
from edge_diag.formulas.parser import parse_formula
from edge_diag.recordings import arrow_conversion as arrow
from edge_diag.recordings.reader import read_recording
from edge_diag.recordings.recording import ReadOptions, Recording, find_name

_HEADER_SEARCH_LENGTH: Final = 4096
# The header may follow a few title or comment lines.
_HEADER: Final = re.compile(
    r"^[ \t]*(?:[AC](?:[ \t]+[AC])+[ \t]*(?:;|$)"
    r"|[AC] *(?P<separator>[,;]) *[AC](?: *(?P=separator) *[AC])*[,; ]*$)",  # from a spreadsheet
    re.I | re.M,
)
_NUMBER: Final = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_COMMENT: Final = re.compile(r"#(?!N/?[ADV]\b|\S{3,12}[!?]).*")  # but not #N/A or #DIV/0!
# A comma that cannot be a thousands mark.
_DECIMAL_COMMA: Final = re.compile(r",(?![0-9]{3}(?![0-9]))|(?<![0-9])0,")


@dataclass(frozen=True)
class Examples:
    source: str
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    values: Floats  # [example, variable], the inputs first; all finite
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        names = [name.upper() for name in self.names]
        if len(set(names)) < len(names):
            raise UserError(f"Variable names must be unique: {format_name_list(self.names)}.")
        if not self.input_names or not self.output_names or len(names) > MAX_VARIABLES:
            raise UserError(
                f"{self.source} needs inputs (A) and outputs (C), {MAX_VARIABLES} at most."
            )
        if not len(self.values):
            raise UserError(f"{self.source} has no complete example. Add rows of numbers.")
        if np.abs(self.values).max() > MAX_NUMBER:
            raise UserError(f"{self.source} has values beyond ±{MAX_NUMBER:g}. Remove them.")

    @property
    def names(self) -> tuple[str, ...]:
        return self.input_names + self.output_names


def _strip_quotes(text: str) -> str:
    return text.removeprefix("\ufeff").replace('"', "")


def read_examples(
    path: Path,
    inputs: Sequence[str],
    outputs: Sequence[str],
    options: ReadOptions,
    on_read: Callable[[Recording], None] = lambda _: None,
) -> Examples:
    """Read an `A A C ;` file, or the variables `inputs` and `outputs` of a recording.

    `on_read` receives the recording, so that the caller can report its notes.
    """
    if not _is_example_file(path, options.encoding):
        recording = read_recording(path, options)
        on_read(recording)
        return extract_examples(recording, inputs, outputs)
    if inputs or outputs:
        raise UserError(
            f"The first row of {path} defines the variables. Omit --input and --conclusion."
        )
    with open_text(path, options.encoding) as file:
        return parse_examples(file.read(), str(path), options.decimal)


def _is_example_file(path: Path, encoding: str | None = None) -> bool:
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return False
    with open_text(path, encoding) as file:
        return _HEADER.search(_strip_quotes(file.read(_HEADER_SEARCH_LENGTH))) is not None


def parse_examples(text: str, source: str, decimal: str | None = None) -> Examples:
    """Parse a header of A (input) and C (output), then rows that end at `;` or a line end."""
    text = _strip_quotes(text)
    header = _HEADER.search(text[:_HEADER_SEARCH_LENGTH])
    if header is None:
        raise UserError(f"{source} does not start with a row such as `A A C ;`.")
    kinds = np.array(re.findall("[AC]", header[0].upper()))
    body = "\n" * text.count("\n", 0, header.end()) + _COMMENT.sub("", text[header.end() :])
    body = body.replace("−", "-").removesuffix("\x1a")
    if header["separator"]:
        body = body.replace(header["separator"], " ")
    if (
        "," in body
        and decimal != ","
        and (decimal or "." in body or not _DECIMAL_COMMA.search(body))
    ):
        line = body.count("\n", 0, body.index(",")) + 1
        raise UserError(
            f"{source}, line {line}: a comma may be a decimal mark or not. Separate numbers with "
            "spaces, write no thousands marks, and give --decimal , for decimal commas."
        )
    values = _parse_numbers(body.replace(",", ".").replace(";", "\n"), len(kinds))
    if values is None:
        _raise_parse_error(body, len(kinds), source)
    inputs, outputs = (
        tuple(f"{kind}_{index}" for index in range(np.sum(kinds == kind))) for kind in "AC"
    )
    return Examples(source, inputs, outputs, values[:, np.argsort(kinds, kind="stable")])


def _parse_numbers(text: str, width: int) -> Floats | None:
    """Parse `text` as rows of `width` finite numbers. Return None if any row is invalid."""
    parts = [np.empty(0)]
    for block in re.finditer(r"(?s).{1,1000000}[^\n]*", text):
        lines = pc.utf8_trim_whitespace(pc.split_pattern(arrow.from_texts([block[0]]), "\n").values)
        rows = pc.utf8_split_whitespace(
            arrow.take_rows(lines, np.flatnonzero(arrow.find_nonempty(lines)))
        )
        if (np.diff(arrow.to_numpy(rows.offsets, np.int32)) != width).any():
            return None
        try:
            parts.append(arrow.to_numpy(rows.values.cast(pa.float64()), np.float64))
        except pa.ArrowInvalid:
            return None
    values = np.concatenate(parts).reshape(-1, width)
    return values if np.isfinite(values).all() else None


def _raise_parse_error(body: str, width: int, source: str) -> NoReturn:
    """Raise a `UserError` for the first invalid line of `body`."""
    for line, text in enumerate(body.split("\n"), 1):
        for cells in map(str.split, text.split(";")):
            for cell in cells:
                if not _NUMBER.fullmatch(cell[:400]) or np.isinf(
                    float(cell[:400].replace(",", "."))
                ):
                    raise UserError(f"{source}, line {line}: {cell[:40]!r} is not a number.")
            if cells and len(cells) != width:
                raise UserError(
                    f"{source}, line {line}: {len(cells)} numbers, where the first row has {width} "
                    "letters. Separate numbers with spaces, and end each row with `;`."
                )
    raise UserError(f"{source}: the rows must hold only numbers and spaces, and end with `;`.")


def _evaluate_variable(spec: str, recording: Recording) -> tuple[str, Floats]:
    """Return the name and values for `spec`, which is a column name or `NAME=FORMULA`."""
    name, equals, text = (part.strip() for part in spec.partition("="))
    if equals and find_name(spec, recording.names) is None:
        from edge_diag.formulas.evaluator import FormulaEvaluator

        formula = parse_formula(text, recording.names)
        time_s = recording.time_s
        if time_s is None and formula.memory_s:
            raise UserError(f"{spec} needs times, and {recording.source} has none. Give --period.")
        clock_s = np.zeros(len(recording)) if time_s is None else time_s - time_s[0]
        results = FormulaEvaluator([formula], recording.names, 1).run(
            clock_s, recording.values[:, None]
        )
        return make_identifier(name), results[:, 0, 0]
    column = recording.index(spec)
    if recording.names[column] in recording.modalities:
        raise UserError(f"{spec} is qualitative, and fuzzy sets need numbers. Omit it.")
    return make_identifier(spec), recording.values[:, column]


def extract_examples(
    recording: Recording, inputs: Sequence[str], outputs: Sequence[str]
) -> Examples:
    """Extract examples from `recording`. `inputs` defaults to all other numeric columns."""
    numeric = [name for name in recording.names if name not in recording.modalities]
    if not outputs:
        raise UserError(
            f"{recording.source} does not start with a row such as `A A C ;`, so specify the "
            f"outputs with --conclusion. Its columns are {format_name_list(recording.names)}."
        )
    output_columns = {find_name(name, recording.names) for name in outputs}
    inputs = inputs or [name for name in numeric if recording.index(name) not in output_columns]
    names, columns = zip(
        *(_evaluate_variable(spec, recording) for spec in (*inputs, *outputs)), strict=True
    )
    values = np.column_stack(columns)
    complete = np.isfinite(values).all(axis=1)
    skipped_count = int(np.sum(~complete))
    notes = (f"{skipped_count:,} rows with missing values were skipped.",) if skipped_count else ()
    input_count = len(inputs)
    return Examples(
        recording.source, names[:input_count], names[input_count:], values[complete], notes
    )
