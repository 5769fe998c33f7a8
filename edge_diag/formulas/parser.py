"""Precedence-climbing parser of the formula language. Imports neither NumPy nor numba."""

import re
from collections.abc import Collection

from edge_diag.formulas.expression_builder import ExpressionBuilder, Term, TermType
from edge_diag.formulas.functions import build_call
from edge_diag.formulas.program import Formula, Opcode
from edge_diag.formulas.tokenizer import FormulaError, Token, quote_name, tokenize_formula

__all__ = ["MAX_DEPTH", "MAX_LENGTH", "Formula", "FormulaError", "parse_formula", "quote_name"]

MAX_LENGTH = 4000
MAX_DEPTH = 60

_OR, _XOR, _AND, _NOT, _COMPARE, _SUM, _PRODUCT, _SIGN, _POWER = range(1, 10)
_PRECEDENCE = {
    "or": _OR,
    "xor": _XOR,
    "and": _AND,
    **dict.fromkeys(("<", "<=", ">", ">=", "=", "<>"), _COMPARE),
    "+": _SUM,
    "-": _SUM,
    "*": _PRODUCT,
    "/": _PRODUCT,
    "^": _POWER,
}
_CLOSERS = {"(": ")", "[": "]"}


def parse_formula(text: str, names: Collection[str]) -> Formula:
    """Parse a formula over the signals `names`, or raise FormulaError."""
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"a formula has at most {MAX_LENGTH} characters", text, MAX_LENGTH)
    parser = _FormulaParser(text, names)
    term = parser.builder.resolve_name(parser.parse_all())
    steps = tuple(parser.builder.program.steps)
    used_signals = {step.signal for step in steps if step.op is Opcode.SIGNAL}
    name_tokens = (token.text for token in parser.tokens if token.kind in ("word", "quoted"))
    return Formula(
        text=text,
        signals=tuple(dict.fromkeys(name for name in name_tokens if name in used_signals)),
        is_condition=term.type is TermType.CONDITION,
        is_name=term.type is TermType.NAME,
        bands=term.names if term.type is TermType.BANDS else (),
        steps=steps,
        result=term.step_index,
    )


class _FormulaParser:
    def __init__(self, text: str, names: Collection[str]) -> None:
        self.builder = ExpressionBuilder(text, names)
        self.tokens = tokenize_formula(text)
        self._token_index = 0
        self._depth = 0

    def parse_all(self) -> Term:
        if len(self.tokens) == 1:
            raise self.builder.make_error("the formula is empty", self.tokens[0])
        term = self._parse_expression()
        if self.tokens[self._token_index].kind != "end":
            raise self._make_unexpected_error("an operator")
        return term

    def _peek_symbol(self) -> str:
        token = self.tokens[self._token_index]
        return token.text if token.kind == "symbol" else ""

    def _take_token(self) -> Token:
        self._token_index += 1
        return self.tokens[self._token_index - 1]

    def _parse_expression(self, min_precedence: int = _OR) -> Term:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            reason = f"a formula nests at most {MAX_DEPTH} deep"
            raise self.builder.make_error(reason, self.tokens[self._token_index])
        left = self._parse_operand()
        while (precedence := _PRECEDENCE.get(self._peek_symbol(), 0)) >= min_precedence:
            if precedence == _COMPARE:
                left = self._parse_comparisons(left)
                continue
            symbol = self._take_token().text
            right = self._parse_expression(_POWER if precedence == _POWER else precedence + 1)
            build_binary = (
                self.builder.build_logic if precedence < _NOT else self.builder.build_arithmetic
            )
            left = build_binary(symbol, left, right)
        self._depth -= 1
        return left

    def _parse_comparisons(self, left: Term) -> Term:
        """Parse a chain of comparisons: `a < b < c` means `a < b and b < c`."""
        result = None
        while _PRECEDENCE.get(self._peek_symbol()) == _COMPARE:
            symbol = self._take_token().text
            right = self._parse_expression(_SUM)
            comparison = self.builder.build_comparison(symbol, left, right)
            result = (
                comparison
                if result is None
                else self.builder.build_logic("and", result, comparison)
            )
            left = right
        assert result is not None
        return result

    def _parse_operand(self) -> Term:
        token, symbol = self.tokens[self._token_index], self._peek_symbol()
        if symbol in ("not", "-", "+"):
            return self.builder.build_unary(
                self._take_token(), self._parse_expression(_NOT if symbol == "not" else _SIGN)
            )
        if symbol in _CLOSERS:
            return self._build_bracketed(token, self._parse_list())
        if token.kind in ("symbol", "end"):
            raise self._make_unexpected_error("a signal or a number")
        self._take_token()
        if token.kind == "number":
            return self.builder.build_literal(float(token.text), token)
        if token.kind == "word" and self._peek_symbol() == "(":
            return build_call(self.builder, token, self._parse_list())
        return Term(TermType.NAME, token.position, names=(token.text,))

    def _parse_list(self) -> list[Term]:
        opener = self._take_token()
        closer = _CLOSERS[opener.text]
        terms = [] if self._peek_symbol() == closer else [self._parse_expression()]
        commas = []
        while self._peek_symbol() == ",":
            commas.append(self._take_token())
            terms.append(self._parse_expression())
        self._check_decimal_commas(commas)
        if self.tokens[self._token_index].kind == "end":
            raise self.builder.make_error("this bracket is never closed", opener)
        if self._peek_symbol() != closer:
            raise self._make_unexpected_error(f"an operator or {closer!r}")
        self._take_token()
        return terms

    def _check_decimal_commas(self, commas: list[Token]) -> None:
        """Reject `max(x, 0,5)`, which would otherwise be parsed as three arguments."""
        contexts = [self.builder.text[comma.position - 1 : comma.position + 2] for comma in commas]
        if any(text[-1].isspace() for text in contexts):
            for comma, text in zip(commas, contexts, strict=True):
                if (
                    re.fullmatch(r"\d,\d", text)
                    and self.tokens[self.tokens.index(comma) - 1].kind == "number"
                ):
                    reason = "write decimals with a point, or put a space after this comma"
                    raise self.builder.make_error(reason, comma)

    def _build_bracketed(self, opener: Token, terms: list[Term]) -> Term:
        if len(terms) == 1:
            return terms[0]
        if len(terms) != 2 or not all(term.numbers for term in terms):
            reason = "brackets hold one value, or a table's point; write decimals with a point"
            raise self.builder.make_error(reason, opener)
        numbers = tuple(
            self.builder.get_constant(term, "each coordinate of a point") for term in terms
        )
        return Term(TermType.POINT, opener.position, numbers=numbers)

    def _make_unexpected_error(self, expected: str) -> FormulaError:
        token, previous = self.tokens[self._token_index], self.tokens[self._token_index - 1]
        actual = "the end" if token.kind == "end" else repr(token.text[:80])
        reason = f"expected {expected}, found {actual}"
        unquoted_names = (
            name
            for name in self.builder.names
            if quote_name(name) != name and self.builder.text.startswith(name, previous.position)
        )
        if name := max(unquoted_names, key=len, default=""):
            reason += f"; did you mean {quote_name(name)}, in quotes?"
        elif token.text == "," and previous.kind == "number":
            reason += "; write decimals with a point"
        elif previous.text == "=" and token.text in ("<", ">"):
            reason += f"; did you mean {token.text}=?"
        elif "if" in (token.text.lower(), previous.text.lower()):
            reason += "; write if(condition, x, y)"
        return self.builder.make_error(reason, token)
