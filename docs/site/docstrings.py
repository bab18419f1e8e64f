"""A Griffe extension that makes docstrings read on the site as they do in the source."""

import re
from itertools import groupby
from pathlib import Path

import griffe

PAGES = Path(__file__).parents[1] / "reference"
LISTS = (griffe.DocstringSectionParameters, griffe.DocstringSectionAttributes)


def documented():
    """The full path of each name in the reference, by the ways that docstrings write it."""
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES.glob("*.md"))
    paths = re.findall(r"^::: (\S+)", text, re.M)
    # A short name in lower case, such as `answer`, may as well be an attribute's or an argument's.
    short = {path.rpartition(".")[2]: path for path in paths}
    clear = {name: path for name, path in short.items() if re.match("[A-Z]|plot_|compare", name)}
    return {path: path for path in paths} | clear


class Readable(griffe.Extension):
    """Links the names in backticks, and keeps parameters that share a description together."""

    def on_package(self, *, pkg, **_):
        self.paths = documented()
        self.visit(pkg)

    def visit(self, item):
        if item.docstring:
            item.docstring.value = re.sub(
                r"`([\w.]+)`", lambda match: self.link(match[1], item), item.docstring.value
            )
            item.docstring.parse = lambda *_, parse=item.docstring.parse, **__: list(
                map(tidied, parse())
            )
        for member in item.members.values():
            if not member.is_alias:
                self.visit(member)

    def link(self, name, item):
        owner, _, member = name.rpartition(".")
        if name in self.paths and name != item.name:
            return f"[`{name}`][{self.paths[name]}]"
        if owner in self.paths:
            return f"[`{name}`][{self.paths[owner]}.{member}]"
        return f"`{name}`"


def tidied(section):
    """Griffe repeats the description of `a, b` for each, and expects one for every result."""
    if isinstance(section, LISTS):
        runs = [list(run) for _, run in groupby(section.value, lambda entry: entry.description)]
        section.value = [
            type(run[0])(", ".join(entry.name for entry in run), description=run[0].description)
            for run in runs
        ]
    if isinstance(section, griffe.DocstringSectionReturns) and not section.value[0].description:
        return griffe.DocstringSectionText(f"**Returns:** `{section.value[0].annotation}`")
    return section
