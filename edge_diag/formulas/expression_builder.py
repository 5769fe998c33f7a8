"""Type checking of a formula's terms, and generation of their steps."""

import math
from collections.abc import Collection
from enum import Enum, auto
from typing import NamedTuple

from edge_diag.common.formatting import format_choice_hint, format_suggestion
from edge_diag.formulas.program import Opcode, Program, Step
from edge_diag.formulas.tokenizer import FormulaError, Token, quote_name

_ARITHMETIC = {
    "+": Opcode.ADD,
    "-": Opcode.SUBTRACT,
    "*": Opcode.MULTIPLY,
    "/": Opcode.DIVIDE,
    "^": Opcode.POWER,
}


class TermType(Enum):
    NUMBER = auto()
    CONDITION = auto()
    BANDS = auto()
    NAME = auto()  # a signal, a constant or a band name, depending on context
    POINT = auto()  # (x, y) of a table


class Term(NamedTuple):
    type: TermType
    position: int
    step_index: int = -1
    """The index of the step that computes the term; -1 for an unresolved name."""
    names: tuple[str, ...] = ()
    """The name of a NAME term, or the band names of a BANDS term."""
    numbers: tuple[float, ...] = ()
    """The value of a constant, or the coordinates of a point."""


def format_alternatives(name: str, choices: Collection[str]) -> str:
    """Return `format_choice_hint`, with `choices` spelled as a formula requires."""
    quoted_choices = [quote_name(choice) for choice in choices]
    return format_suggestion(name, choices) or format_choice_hint(name, quoted_choices)


class ExpressionBuilder:
    """Checks the types of terms, and adds their steps to a program."""

    def __init__(self, text: str, names: Collection[str]) -> None:
        self.text, self.names = text, names
        self.program = Program()

    def make_error(self, reason: str, location: Term | Token) -> FormulaError:
        return FormulaError(reason, self.text, location.position)

    def add_step(self, op: Opcode, *inputs: int, numbers: tuple[float, ...] = ()) -> int:
        return self.program.add(Step(op, inputs, numbers))

    def build_literal(self, value: float, location: Term | Token) -> Term:
        if not math.isfinite(value):
            raise self.make_error("the number is too large", location)
        step_index = self.add_step(Opcode.NUMBER, numbers=(value,))
        return Term(TermType.NUMBER, location.position, step_index, numbers=(value,))

    def resolve_name(self, term: Term) -> Term:
        """Resolve a NAME term to a signal or a constant. Return other terms unchanged."""
        if term.type is TermType.POINT:
            raise self.make_error("a pair belongs in table(); write decimals with a point", term)
        if term.type is not TermType.NAME:
            return term
        name = term.names[0]
        if name in self.names:
            return term._replace(step_index=self.program.add(Step(Opcode.SIGNAL, signal=name)))
        if name.lower() in ("true", "false"):
            return self.build_literal(float(name.lower() == "true"), term)._replace(
                type=TermType.CONDITION
            )
        if name.lower() == "pi":
            return self.build_literal(math.pi, term)
        hint = format_alternatives(name, self.names)
        raise self.make_error(f"there is no signal {name[:80]!r}{hint}", term)

    def compile_number(self, term: Term) -> int:
        if term.type is TermType.BANDS:
            raise self.make_error(
                f"this is a band; compare it, as in `= {quote_name(term.names[0])}`", term
            )
        return self.resolve_name(term).step_index

    def compile_condition(self, term: Term) -> int:
        if self.resolve_name(term).type is TermType.NUMBER:
            raise self.make_error("a condition is needed here, such as `x > 0`, not a number", term)
        return self.compile_number(term)

    def get_constant(self, term: Term, description: str) -> float:
        if term.type is not TermType.NUMBER or not term.numbers:
            raise self.make_error(f"{description} must be a constant", term)
        return term.numbers[0]

    def build_unary(self, sign: Token, term: Term) -> Term:
        if sign.text == "not":
            return Term(
                TermType.CONDITION,
                sign.position,
                self.add_step(Opcode.NOT, self.compile_condition(term)),
            )
        step_index = self.compile_number(term)
        if term.numbers:
            return self.build_literal(
                -term.numbers[0] if sign.text == "-" else term.numbers[0], sign
            )
        negated = self.add_step(Opcode.NEGATE, step_index) if sign.text == "-" else step_index
        return Term(TermType.NUMBER, sign.position, negated)

    def build_arithmetic(self, symbol: str, left: Term, right: Term) -> Term:
        left_index, right_index = self.compile_number(left), self.compile_number(right)
        if symbol == "^" and right.numbers == (2,):
            return Term(
                TermType.NUMBER,
                left.position,
                self.add_step(Opcode.MULTIPLY, left_index, left_index),
            )
        if left.numbers and right.numbers:
            # Constant folding allows `5 * 60` wherever a constant is required.
            x, y = left.numbers[0], right.numbers[0]
            if symbol == "/" and y == 0:
                raise self.make_error("division by zero", right)
            if symbol != "^":
                folded = x / y if symbol == "/" else {"+": x + y, "-": x - y, "*": x * y}[symbol]
                return self.build_literal(folded, left)
        return Term(
            TermType.NUMBER,
            left.position,
            self.add_step(_ARITHMETIC[symbol], left_index, right_index),
        )

    def build_logic(self, operator: str, left: Term, right: Term) -> Term:
        left_index, right_index = self.compile_condition(left), self.compile_condition(right)
        if operator == "xor":
            step_index = self.add_step(
                Opcode.NOT,
                self.add_step(
                    Opcode.EQUAL,
                    *(self.add_step(Opcode.NOT, index) for index in (left_index, right_index)),
                ),
            )
        else:
            step_index = self.add_step(
                Opcode.AND if operator == "and" else Opcode.OR, left_index, right_index
            )
        return Term(TermType.CONDITION, left.position, step_index)

    def build_comparison(self, symbol: str, left: Term, right: Term) -> Term:
        if left.type is TermType.BANDS:
            left_index, right_index = left.step_index, self._compile_band(right, left.names)
        elif right.type is TermType.BANDS:
            left_index, right_index = self._compile_band(left, right.names), right.step_index
        else:
            left_index, right_index = self.compile_number(left), self.compile_number(right)
        if symbol in (">", ">="):
            left_index, right_index = right_index, left_index
        op = (
            Opcode.EQUAL
            if symbol in ("=", "<>")
            else Opcode.LESS_EQUAL
            if "=" in symbol
            else Opcode.LESS
        )
        step_index = self.add_step(op, left_index, right_index)
        return Term(
            TermType.CONDITION,
            left.position,
            self.add_step(Opcode.NOT, step_index) if symbol == "<>" else step_index,
        )

    def _compile_band(self, term: Term, bands: tuple[str, ...]) -> int:
        if term.type is TermType.BANDS and term.names == bands:
            return term.step_index
        name = term.names[0] if term.type is TermType.NAME else ""
        band_keys = [band.lower() for band in bands]
        if name.lower() not in band_keys:
            raise self.make_error(f"a band is needed here{format_alternatives(name, bands)}", term)
        return self.build_literal(float(band_keys.index(name.lower())), term).step_index
