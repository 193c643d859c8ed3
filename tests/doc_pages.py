"""The manual's pages, the blocks of code in them, and running a block as a notebook would."""

import ast
import math
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")


@dataclass(frozen=True)
class Block:
    language: str
    code: str
    output: str | None
    """The `text` block that follows it directly, which shows what it prints."""


def blocks(page):
    return [Block(*match.groups()) for match in _BLOCK.finditer(page.read_text("utf-8"))]


def prose(page):
    return _BLOCK.sub("", page.read_text("utf-8"))


def run_cell(code, names):
    """Returns the value of the last line, if that is an expression."""
    module = ast.parse(code)
    last = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
    exec(compile(module, "<cell>", "exec"), names)
    return last and eval(compile(ast.Expression(last.value), "<cell>", "eval"), names)


def commands(code):
    """Each shell command in a block, as its environment variables and its words."""
    for line in re.split(r"\n|&&", code.replace("\\\n", " ")):
        words, variables = shlex.split(line, comments=True), {}
        while words and re.match(r"[A-Z_]+=", words[0]):
            name, _, value = words.pop(0).partition("=")
            variables[name] = value
        if words:
            yield variables, words


def appears_in(quoted, text):
    """Whether the text has these words, with figures that other versions of the libraries may have moved a little."""
    words, figures = _FIGURE.split(" ".join(quoted.split())), _FIGURE.findall(quoted)
    pattern = f"({_FIGURE.pattern})".join(map(re.escape, words))
    return any(
        all(math.isclose(_number(one), _number(other), rel_tol=0.1) for one, other in zip(figures, found, strict=True))
        for found in map(re.Match.groups, re.finditer(pattern, " ".join(text.split())))
    )


def _number(figure):
    return float(figure.replace(",", ""))
