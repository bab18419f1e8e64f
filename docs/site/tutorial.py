"""From a script to its page. A string that stands alone is prose, and the rest is code."""

import ast
import contextlib
import inspect
import io
import re
import tempfile
import textwrap
import warnings
from itertools import groupby
from pathlib import Path

import matplotlib
from PIL import Image

from uqzoo import TrustWarning

DOCS = Path(__file__).parents[1]
SCRIPTS = [*sorted((DOCS / "tutorials").glob("*.py")), DOCS / "gallery.py"]
OUTPUT = re.compile(r"^```text\n.*?^```\n\n", re.S | re.M)
_WIDTH = 88


def cells(script):
    """Each stretch of the script: whether it is prose, its text, and its first line's number."""
    source = script.read_text(encoding="utf-8")
    lines, end = source.splitlines(), 0

    def is_prose(node):
        return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)

    for prose, run in groupby(ast.parse(source).body, is_prose):
        nodes = list(run)
        start, end = end, nodes[-1].end_lineno
        if prose:
            yield True, "\n\n".join(inspect.cleandoc(node.value.value) for node in nodes), start
        else:
            yield False, "\n".join(lines[start:end]), start


def run(script):
    """Run it in the current folder. Returns what each cell of code printed, and its variables."""
    names, outputs = {"__name__": "__main__"}, []
    for prose, text, start in cells(script):
        if prose:
            continue
        with (
            contextlib.redirect_stdout(io.StringIO()) as printed,
            warnings.catch_warnings(record=True, action="always", category=TrustWarning) as caught,
            matplotlib.rc_context({"savefig.dpi": 160}),
        ):
            exec(compile("\n" * start + text, str(script), "exec"), names)
        said = [f"TrustWarning: {w.message}" for w in caught if w.category is TrustWarning]
        outputs.append([*said, *printed.getvalue().splitlines()])
    return outputs, names


def page(script, outputs=()):
    """The Markdown, with those outputs, and with the figures that the code saves."""
    outputs, parts = iter(outputs), []
    for prose, text, _ in cells(script):
        if prose:
            parts.append(text)
            continue
        parts.append(f"```python\n{text.strip()}\n```")
        if lines := [textwrap.fill(line.rstrip(), _WIDTH) for line in next(outputs, [])]:
            parts.append("\n".join(["```text", *lines, "```"]))
        for name in re.findall(r'savefig\("([\w-]+)\.png"\)', text):
            parts.append(f"![{name.replace('-', ' ')}](../figures/{script.stem}-{name}.png)")
    parts.append(f"This page is made by running [{script.name}]({script.name}).\n")
    return "\n\n".join(parts)


def render(script):
    """Run a script, and write its figures and, for a tutorial, its page. Returns its variables."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        outputs, names = run(script)
        for old in DOCS.glob(f"figures/{script.stem}-*.png"):
            old.unlink()
        for path in Path().glob("*.png"):
            with Image.open(path) as image:  # a palette makes it a third of the size
                small = image.convert("RGB").quantize(96, Image.Quantize.MAXCOVERAGE, kmeans=1)
            small.save(DOCS / f"figures/{script.stem}-{path.name}", optimize=True)
    if script.parent.name == "tutorials":
        script.with_suffix(".md").write_text(page(script, outputs), encoding="utf-8")
    return names
