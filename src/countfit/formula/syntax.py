"""A parser for the part of R's expression syntax that formulas use. Nothing is ever passed to `eval`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from countfit.errors import FormulaError

LONGEST_FORMULA = 100_000
DEEPEST_NESTING = 50

TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
      | (?P<name>(?:[^\W\d]|\.)[\w.\u0300-\u036f\u0900-\u0dff]*)
      | `(?P<quoted>[^`]+)`
      | (?P<text>"[^"]*"|'[^']*')
      | (?P<operator>\*\*|%in%|%%|%/%|\|\||&&|[<>=!]=|[-+*/^:~|&!<>=(),\[\]])
      | (?P<other>\S)
    )""",
    re.VERBOSE,
)
# R's precedences. Only ^ groups to the right.
BINDING = {
    "~": 1,
    "|": 2,
    "||": 2,
    "&": 3,
    "&&": 3,
    "+": 6,
    "-": 6,
    "*": 7,
    "/": 7,
    ":": 9,
    "^": 11,
    "**": 11,
}
BINDING |= dict.fromkeys(("<", ">", "<=", ">=", "==", "!="), 5) | dict.fromkeys(("%in%", "%%", "%/%"), 8)
PREFIX_BINDING = {"~": 1, "!": 4, "-": 10, "+": 10}


@dataclass(frozen=True, eq=False)
class Node:
    """One node of a parsed expression.

    `kind` is "number", "name", "text", "call", "operator", "group" or "sum"; or "exposure", for the logarithm of the
    exposure where that is added to a hurdle's zero part. Its one argument computes it.

    `value` is the literal, or the name of the column, function or operator. A sum holds a whole chain of additions, so
    that a long formula isn't a deep one; its value is the sign of each argument.
    """

    kind: str
    value: str
    spelling: str
    arguments: tuple["Node", ...] = ()
    keywords: tuple[tuple[str, "Node"], ...] = ()

    @cached_property
    def depth(self) -> int:
        """The number of nodes on the longest path down from this one."""
        return 1 + max((child.depth for child in self.children), default=0)

    @cached_property
    def key(self) -> str:
        """A spelling that is the same for every spacing of the same expression."""
        if self.kind == "name":
            return f"`{self.value}`"
        if self.kind == "text":
            return repr(self.value)
        # The exposure is one variable of the model, whichever columns new data give it in.
        if self.kind in ("number", "exposure"):
            return self.value
        inner = [child.key for child in self.arguments] + [f"{name}={value.key}" for name, value in self.keywords]
        return f"{self.value}({','.join(inner)})"

    @property
    def children(self) -> tuple["Node", ...]:
        return (*self.arguments, *(value for _, value in self.keywords))

    @cached_property
    def label(self) -> str:
        """The expression as results spell it."""
        return self.value if self.kind == "name" else " ".join(self.spelling.split())

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names in the expression that may be columns, in order."""
        return tuple(dict.fromkeys(node.value for node in self.walk() if node.kind == "name"))

    @property
    def function(self) -> str:
        """The name of the function that it calls, without NumPy's prefix; empty if it is no call."""
        return self.value.removeprefix("np.").removeprefix("numpy.") if self.kind == "call" else ""

    def walk(self) -> Iterator["Node"]:
        """This node and all those below it."""
        yield self
        for child in self.children:
            yield from child.walk()

    def is_operator(self, *operators: str) -> bool:
        return self.kind == "operator" and self.value in operators

    def is_call(self, *functions: str) -> bool:
        return self.kind == "call" and self.value in functions


@lru_cache(maxsize=256)
def column_node(name: str) -> Node:
    return Node("name", name, quoted(name))


def quoted(name: str) -> str:
    """The name as a formula must spell it."""
    match = TOKEN.fullmatch(name)
    return name if match and match["name"] == name else f"`{name}`"


@lru_cache(maxsize=256)
def parse(text: str) -> Node:
    """The tree of a formula or an expression."""
    if len(text) > LONGEST_FORMULA:
        raise FormulaError(
            f"The formula has {len(text):,} characters; the limit is {LONGEST_FORMULA:,}. "
            "Write . for all other columns, or use cf.fit_arrays."
        )
    parser = _FormulaParser(text)
    node = parser.expression(0, 0)
    parser.expect("end")
    return node


class _Token(NamedTuple):
    """A word or a symbol of a formula, with its place in the text. An operator's `kind` is the operator itself."""

    kind: str
    value: str
    start: int
    end: int


class _FormulaParser:
    """A parser by precedence climbing, over the tokens of one formula."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self.tokens = [_token(match) for match in TOKEN.finditer(text.rstrip())]
        self.tokens.append(_Token("end", "", len(text), len(text)))

    @property
    def next(self) -> _Token:
        return self.tokens[self.at]

    def expression(self, binding: int, depth: int) -> Node:
        """The next expression, up to an operator that binds no more tightly than `binding`."""
        self.check_depth(depth)
        start = self.next.start
        left = self.operand(depth)
        while BINDING.get(operator := self.next.kind, 0) > binding:
            if operator in ("+", "-"):
                signs = "+"
                items = [left]
                while self.next.kind in ("+", "-"):
                    signs += self.advance().kind
                    items.append(self.expression(BINDING["+"], depth + 1))
                left = self.node("sum", signs, start, items)
            else:
                self.advance()
                operator = "^" if operator == "**" else operator
                right_binding = BINDING[operator] - 1 if operator == "^" else BINDING[operator]
                right = self.expression(right_binding, depth + 1)
                left = self.node("operator", operator, start, [left, right])
        return left

    def operand(self, depth: int) -> Node:
        """The next literal, name, call, bracketed expression, or prefix operator with its operand."""
        token = self.next
        if token.kind not in ("number", "name", "quoted", "text", "(", "[", *PREFIX_BINDING):
            raise self.unexpected("a name or a number")
        self.advance()
        if token.kind in PREFIX_BINDING:
            inner = self.expression(PREFIX_BINDING[token.kind], depth + 1)
            return self.node("operator", token.kind, token.start, [inner])
        if token.kind == "(":
            inner = self.expression(0, depth + 1)
            self.expect(")")
            return self.node("group", "", token.start, [inner])
        if token.kind == "[":
            return self.call("c", token.start, "]", depth)
        if token.kind == "name" and self.next.kind == "(":
            self.advance()
            return self.call(token.value, token.start, ")", depth)
        return self.node("name" if token.kind == "quoted" else token.kind, token.value, token.start, [])

    def call(self, function: str, start: int, closing: str, depth: int) -> Node:
        """A call whose opening bracket has been read. patsy's `Q("name")` becomes that name."""
        arguments = []
        keywords = []
        while self.next.kind != closing:
            if self.next.kind == "name" and self.tokens[self.at + 1].kind == "=":
                name = self.advance().value
                self.advance()
                keywords.append((name, self.expression(1, depth + 1)))
            else:
                arguments.append(self.expression(1, depth + 1))
            if self.next.kind != ",":
                break
            self.advance()
        self.expect(closing)
        if function == "Q" and len(arguments) == 1 and arguments[0].kind == "text":
            return self.node("name", arguments[0].value, start, [])
        return self.node("call", function, start, arguments, keywords)

    def node(
        self,
        kind: str,
        value: str,
        start: int,
        arguments: list[Node],
        keywords: list[tuple[str, Node]] | None = None,
    ) -> Node:
        """The node for the text from `start` to the last token that was read."""
        spelling = self.text[start : self.tokens[self.at - 1].end]
        node = Node(kind, value, spelling, tuple(arguments), tuple(keywords or ()))
        self.check_depth(node.depth)
        return node

    def advance(self) -> _Token:
        self.at += 1
        return self.tokens[self.at - 1]

    def expect(self, kind: str) -> None:
        if self.next.kind != kind:
            raise self.unexpected("an operator such as +" if kind == "end" else repr(kind))
        self.advance()

    def unexpected(self, wanted: str) -> FormulaError:
        """The error for a next token that isn't what was `wanted`."""
        token = self.next
        found = "its end" if token.kind == "end" else repr(self.text[token.start : token.end][:30])
        before = self.text[max(token.start - 30, 0) : token.start].strip()
        place = f"after {before!r}" if before else "at its start"
        hint = " Put a name with spaces or symbols in backticks: `two words`." if token.kind != "end" else ""
        if token.value == "$" or self.text.endswith("::", 0, token.end):
            hint = f" Write columns and functions without a prefix such as data$ or splines::.{hint}"
        return FormulaError(f"The formula needs {wanted} {place}, but has {found}.{hint}")

    @staticmethod
    def check_depth(depth: int) -> None:
        if depth > DEEPEST_NESTING:
            raise FormulaError(
                f"The formula is nested more than {DEEPEST_NESTING} deep. Compute that term as a column first."
            )


def _token(match: re.Match[str]) -> _Token:
    """The token for a match of `TOKEN`, without quotes or R's suffix L."""
    kind = match.lastgroup or "other"
    value = match[kind]
    start = match.start(kind)
    if kind == "quoted":
        start -= 1  # the opening backtick
    elif kind == "operator":
        kind = value
    elif kind == "text":
        value = value[1:-1]
    elif kind == "number":
        value = value.rstrip("L")
    return _Token(kind, value, start, match.end())
