"""From a formula's text to its tree, with the scanner and the parser of `formulae`.

Only those two are used. The rest of that library evaluates Python, which a formula must never do.
"""

import re
from typing import Any

from formulae import expr, parser, scanner

#: A node of `formulae.expr`, with `at`, the position of its first character in the text.
type Node = Any

MOST_CHARACTERS = 20_000
_NAME = re.compile(r"(?!\.?\d)[\w.]+")
_NUMBER = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_TRUTHS = {"True": True, "TRUE": True, "False": False, "FALSE": False}
_BACKQUOTES = "A name with spaces or signs goes in backquotes, as in `body mass`."


class Refusal(Exception):
    """What is wrong with a formula, and at which character."""

    def __init__(self, at: int, problem: str) -> None:
        super().__init__(problem)
        self.at = at


def quoted(column: str) -> str:
    """A column's name as a formula must spell it."""
    is_plain = _NAME.fullmatch(column) and column not in (".", *_TRUTHS)
    return column if is_plain else f"`{column}`"


def tree(text: str) -> tuple[Node | None, Node]:
    """The left side, if there is one, and the right."""
    if len(text) > MOST_CHARACTERS:
        raise Refusal(
            MOST_CHARACTERS,
            f"It is longer than {MOST_CHARACTERS:,} characters. Write . for all other columns.",
        )
    if not text.strip():
        raise Refusal(0, "It is empty. Write 1 for a model with an intercept alone.")
    tokens = _Scanner(text).scan(add_intercept=False)
    tokens[-1].at = len(text.rstrip())
    reader = _Parser(tokens)
    try:
        left = None if reader.check("TILDE") else reader.random_effect()
        right = reader.random_effect() if reader.match("TILDE") else None
    except parser.ParseError:
        raise reader.unexpected() from None
    except RecursionError:
        raise Refusal(0, "It is nested too deeply. Make a column of the inner part.") from None
    if not reader.at_end():
        raise reader.unexpected()
    return (None, left) if right is None else (left, right)


class _Scanner(scanner.Scanner):
    """It keeps each token's place, and knows R's `^`, `||`, `.`, `TRUE` and `1e-3`."""

    def add_token(self, kind: str, literal: Any = None) -> None:
        if kind == "TILDE" and any(token.kind == kind for token in self.tokens):
            raise Refusal(self.start, "It has a second ~. Keep only the one after the target.")
        super().add_token(kind, literal)
        self.tokens[-1].at = self.start

    def scan_token(self) -> None:
        if found := _NUMBER.match(self.code, self.start):
            self._take(found[0], "NUMBER", float(found[0]))
        elif found := _NAME.match(self.code, self.start):
            truth = _TRUTHS.get(found[0])
            self._take(found[0], "IDENTIFIER" if truth is None else "PYTHON_LITERAL", truth)
        elif self.code.startswith("||", self.start):
            self._take("||", "PIPE")
        elif (first := self.peek()) == "^":
            self._take("^", "STAR_STAR")
        elif first in "`'\"":
            end = self.code.find(first, self.start + 1)
            if end < 0:
                raise Refusal(self.start, f"This {first} is never closed. Add another.")
            whole = self.code[self.start : end + 1]
            self._take(whole, "BQNAME" if first == "`" else "STRING", whole[1:-1])
        elif first in "()+-*/:|~,={}<> \t\r\n":
            super().scan_token()
        else:
            raise Refusal(self.start, f"{first!r} has no meaning in a formula. {_BACKQUOTES}")

    def _take(self, lexeme: str, kind: str, literal: Any = None) -> None:
        self.current = self.start + len(lexeme)
        self.add_token(kind, literal)


class _Parser(parser.Parser):
    """It keeps each node's place, and gives powers the precedence that R and Python do."""

    def multiple_interaction(self) -> Node:
        if self.match(["PLUS", "MINUS"]):  # `formulae` would read -x**2 as (-x)**2
            return expr.Unary(self.previous(), self.multiple_interaction())
        base = self.call()
        if self.match("STAR_STAR"):
            return expr.Binary(base, self.previous(), self.multiple_interaction())
        return base

    def primary(self) -> Node:
        at = self.peek().at
        node = super().primary()
        node.at = at
        return node

    def unexpected(self) -> Refusal:
        token = self.peek()
        if token.kind == "EOF":
            return Refusal(token.at, "It ends too soon. Add a term, or close a parenthesis.")
        remedy = f"Join terms with +. {_BACKQUOTES}"
        if token.kind not in ("IDENTIFIER", "BQNAME", "NUMBER"):
            remedy = "Remove it, or add what belongs before it."
        return Refusal(token.at, f"{token.lexeme!r} cannot stand here. {remedy}")


def place(node: Node) -> int:
    """Where a node begins, or where its operator is."""
    while not hasattr(node, "at"):
        for part in ("operator", "callee", "name"):
            if hasattr(node, part):
                node = getattr(node, part)
                break
    return int(node.at)


def bare(node: Node) -> Node:
    """A node without the parentheses around it."""
    while isinstance(node, expr.Grouping):
        node = node.expression
    return node


def name_of(node: Node) -> str | None:
    """The name that a node is, if it is one."""
    if isinstance(node, expr.QuotedName):
        return str(node.expression.literal)
    return str(node.name.lexeme) if isinstance(node, expr.Variable) else None


def is_dot(node: Node) -> bool:
    """Whether a node is the `.` that stands for all other columns."""
    return isinstance(node, expr.Variable) and node.name.lexeme == "."


def operator_of(node: Node) -> str | None:
    """A binary node's operator, with `^` as `**`."""
    return str(node.operator.lexeme).replace("^", "**") if isinstance(node, expr.Binary) else None


def function_of(node: Node) -> str | None:
    """The name of what a node calls, without the `np.` that Bambi's users write."""
    if not isinstance(node, expr.Call):
        return None
    if not isinstance(node.callee, expr.Variable):
        raise Refusal(place(node), "Only a function can be called. Join terms with + or *.")
    return str(node.callee.name.lexeme).removeprefix("np.")


def summands(node: Node) -> list[tuple[bool, Node]]:
    """The parts of a sum in order, each with whether it is added. A long sum needs no recursion."""
    parts = []
    while (operator := operator_of(node)) in ("+", "-"):
        parts.append((operator == "+", node.right))
        node = node.left
    parts.append((True, node))
    return [
        (added == (part.operator.lexeme == "+"), part.right)
        if isinstance(part, expr.Unary)
        else (added, part)
        for added, part in reversed(parts)
    ]
