"""Tokenizer of the formula language."""

import re
from typing import Literal, NamedTuple, cast

from edge_diag.errors import UserError

TokenKind = Literal["number", "word", "quoted", "symbol", "end"]

_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<word>[^\W\d]\w*(?:\.\w+)*)
      | (?P<quoted>"(?:[^"]|"")*"|'(?:[^']|'')*'|`[^`]*`|“[^”]*”)
      | (?P<symbol>\*\*|<=|>=|<>|==|!=|&&|\|\||[-+*/^<>=()\[\],!&|−×·≤≥≠])
      | (?P<stray>\S)""",
    re.VERBOSE,
)
_KEYWORDS = ("and", "or", "xor", "not")
_CANONICAL_SYMBOLS = {
    "**": "^",
    "−": "-",
    "×": "*",
    "·": "*",
    "==": "=",
    "!=": "<>",
    "≠": "<>",
    "≤": "<=",
    "≥": ">=",
    "&&": "and",
    "&": "and",
    "||": "or",
    "|": "or",
    "!": "not",
}
_EXCERPT_RADIUS = 40


class FormulaError(UserError):
    """An invalid formula, with the `reason` and the zero-based `position` in `text`."""

    def __init__(self, reason: str, text: str, position: int) -> None:
        super().__init__(reason, text, position)
        self.reason, self.text, self.position = reason, text, position

    def __str__(self) -> str:
        start, stop = max(0, self.position - _EXCERPT_RADIUS), self.position + _EXCERPT_RADIUS
        excerpt = "".join(
            character if character.isprintable() else " " for character in self.text[start:stop]
        )
        excerpt = ("…" if start else "") + excerpt + ("…" if stop < len(self.text) else "")
        return f"{self.reason} (at character {self.position + 1} of `{excerpt}`)"


class Token(NamedTuple):
    kind: TokenKind
    text: str
    """The text without quotes. A symbol has its canonical spelling."""
    position: int


def tokenize_formula(text: str) -> list[Token]:
    tokens = []
    for match in _TOKEN.finditer(text):
        kind, lexeme = match.lastgroup, match.group()
        if kind == "stray":
            reason = (
                "this quote is never closed" if lexeme in "\"'`“" else f"{lexeme!r} is not allowed"
            )
            raise FormulaError(reason, text, match.start())
        if kind == "quoted":
            lexeme = lexeme[1:-1].replace(lexeme[0] * 2, lexeme[0])
        elif kind == "symbol":
            lexeme = _CANONICAL_SYMBOLS.get(lexeme, lexeme)
        elif lexeme.lower() in _KEYWORDS:
            kind, lexeme = "symbol", lexeme.lower()
        tokens.append(Token(cast(TokenKind, kind), lexeme, match.start()))
    return [*tokens, Token("end", "", len(text))]


def quote_name(name: str) -> str:
    """Return the signal `name` as a formula spells it, in quotes unless it is an identifier."""
    match = _TOKEN.fullmatch(name)
    if match and match.lastgroup == "word" and name.lower() not in _KEYWORDS:
        return name
    return '"' + name.replace('"', '""') + '"'
