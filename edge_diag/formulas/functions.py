"""The functions of the formula language."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple

from edge_diag.formulas.expression_builder import (
    ExpressionBuilder,
    Term,
    TermType,
    format_alternatives,
)
from edge_diag.formulas.program import Opcode
from edge_diag.formulas.tokenizer import Token

MAX_WINDOW_S = 366 * 86_400
_MAX_ARGUMENTS = 10_000


def _build_unary(op: Opcode, builder: ExpressionBuilder, x: Term) -> Term:
    return Term(TermType.NUMBER, 0, builder.add_step(op, builder.compile_number(x)))


def _build_extremum(op: Opcode, builder: ExpressionBuilder, *terms: Term) -> Term:
    return Term(
        TermType.NUMBER,
        0,
        reduce(partial(builder.add_step, op), map(builder.compile_number, terms)),
    )


def _build_power(builder: ExpressionBuilder, x: Term, exponent: Term) -> Term:
    return builder.build_arithmetic("^", x, exponent)


def _build_if(builder: ExpressionBuilder, condition: Term, if_true: Term, if_false: Term) -> Term:
    step_index = builder.add_step(
        Opcode.IF,
        builder.compile_condition(condition),
        builder.compile_number(if_true),
        builder.compile_number(if_false),
    )
    types = {builder.resolve_name(if_true).type, builder.resolve_name(if_false).type}
    is_condition = TermType.CONDITION in types and TermType.NUMBER not in types
    return Term(TermType.CONDITION if is_condition else TermType.NUMBER, 0, step_index)


def _build_window(
    op: Opcode, builder: ExpressionBuilder, x: Term, seconds: Term | None = None
) -> Term:
    window_s = 0.0
    if seconds is not None:
        window_s = builder.get_constant(seconds, "the window in seconds")
        if not 0.001 <= window_s <= MAX_WINDOW_S:
            raise builder.make_error("the window must be from 0.001 seconds to a year", seconds)
    return Term(
        TermType.NUMBER, 0, builder.add_step(op, builder.compile_number(x), numbers=(window_s,))
    )


def _build_table(builder: ExpressionBuilder, x: Term, *points: Term) -> Term:
    for point in points:
        if point.type is not TermType.POINT:
            raise builder.make_error("write each point of a table as (x, y)", point)
    for previous, point in pairwise(points):
        if point.numbers[0] < previous.numbers[0]:
            raise builder.make_error("list a table's points in order of increasing x", point)
    numbers = tuple(number for point in points for number in point.numbers)
    return Term(
        TermType.NUMBER,
        0,
        builder.add_step(Opcode.TABLE, builder.compile_number(x), numbers=numbers),
    )


def _count_passed_limits(
    builder: ExpressionBuilder, passed: list[Term], names: tuple[str, ...]
) -> Term:
    """Return a BANDS term whose value is the number of true conditions in `passed`."""
    step_index = reduce(partial(builder.add_step, Opcode.ADD), (term.step_index for term in passed))
    return Term(TermType.BANDS, 0, step_index, names)


def _check_limits(builder: ExpressionBuilder, terms: tuple[Term, ...]) -> None:
    for term in terms:
        builder.get_constant(term, "a band's limit")
    for previous, term in pairwise(terms):
        if term.numbers <= previous.numbers:
            raise builder.make_error("each limit must be above the previous limit", term)


def _build_band(builder: ExpressionBuilder, x: Term, *arguments: Term) -> Term:
    builder.compile_number(x)
    if len(arguments) == 2:
        _check_limits(builder, arguments)
        passed = [
            builder.build_comparison(">=", x, arguments[0]),
            builder.build_comparison(">", x, arguments[1]),
        ]
        return _count_passed_limits(builder, passed, ("low", "normal", "high"))
    if len(arguments) % 2 == 0 or any(term.type is not TermType.NAME for term in arguments[::2]):
        raise builder.make_error(f"write {FUNCTIONS['band'].usage}", arguments[0])
    names = tuple(term.names[0] for term in arguments[::2])
    if len({name.lower() for name in names} - {""}) < len(names):
        raise builder.make_error("each band needs a unique name", arguments[0])
    _check_limits(builder, arguments[1::2])
    return _count_passed_limits(
        builder, [builder.build_comparison(">=", x, limit) for limit in arguments[1::2]], names
    )


def _build_trend(
    builder: ExpressionBuilder, x: Term, steady_rate: Term, seconds: Term | None = None
) -> Term:
    limit = builder.get_constant(steady_rate, "the largest steady rate")
    if limit < 0:
        raise builder.make_error("the largest steady rate cannot be negative", steady_rate)
    rate = _build_window(Opcode.RATE, builder, x, seconds)
    falling = builder.build_literal(-limit, steady_rate)
    passed = [
        builder.build_comparison(">=", rate, falling),
        builder.build_comparison(">", rate, steady_rate),
    ]
    return _count_passed_limits(builder, passed, ("falling", "steady", "rising"))


class FunctionSpec(NamedTuple):
    usage: str
    min_arguments: int
    max_arguments: int
    build: Callable[..., Term]


FUNCTIONS = {
    "sqrt": FunctionSpec("sqrt(x)", 1, 1, partial(_build_unary, Opcode.SQRT)),
    "abs": FunctionSpec("abs(x)", 1, 1, partial(_build_unary, Opcode.ABS)),
    "sign": FunctionSpec("sign(x)", 1, 1, partial(_build_unary, Opcode.SIGN)),
    "exp": FunctionSpec("exp(x)", 1, 1, partial(_build_unary, Opcode.EXP)),
    "log": FunctionSpec("log(x)", 1, 1, partial(_build_unary, Opcode.LOG)),
    "ln": FunctionSpec("ln(x)", 1, 1, partial(_build_unary, Opcode.LOG)),
    "log10": FunctionSpec("log10(x)", 1, 1, partial(_build_unary, Opcode.LOG10)),
    "pow": FunctionSpec("pow(x, exponent)", 2, 2, _build_power),
    "min": FunctionSpec("min(x, y, ...)", 2, _MAX_ARGUMENTS, partial(_build_extremum, Opcode.MIN)),
    "max": FunctionSpec("max(x, y, ...)", 2, _MAX_ARGUMENTS, partial(_build_extremum, Opcode.MAX)),
    "if": FunctionSpec("if(condition, x, y)", 3, 3, _build_if),
    "rate": FunctionSpec("rate(x) or rate(x, seconds)", 1, 2, partial(_build_window, Opcode.RATE)),
    "mean": FunctionSpec("mean(x, seconds)", 2, 2, partial(_build_window, Opcode.MEAN)),
    "table": FunctionSpec("table(x, (x1, y1), (x2, y2), ...)", 3, _MAX_ARGUMENTS, _build_table),
    "band": FunctionSpec(
        "band(x, low, high) or band(x, name, limit, name, ...)", 3, _MAX_ARGUMENTS, _build_band
    ),
    "trend": FunctionSpec(
        "trend(x, steady_rate) or trend(x, steady_rate, seconds)", 2, 3, _build_trend
    ),
}


def build_call(builder: ExpressionBuilder, name: Token, arguments: list[Term]) -> Term:
    function = FUNCTIONS.get(name.text.lower())
    if function is None:
        hint = format_alternatives(name.text, FUNCTIONS)
        if name.text in builder.names:
            hint = "; to multiply, write *"
        raise builder.make_error(f"there is no function {name.text[:80]!r}{hint}", name)
    if not function.min_arguments <= len(arguments) <= function.max_arguments:
        raise builder.make_error(f"write {function.usage}", name)
    return function.build(builder, *arguments)._replace(position=name.position)
