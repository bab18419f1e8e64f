"""An MkDocs hook that lists every command and flag, from the command line's own help."""

import inspect

import typer

from uqzoo.cli import application

PLACEHOLDER = "<!-- commands -->"


def on_page_markdown(markdown, **_):
    if PLACEHOLDER not in markdown:
        return markdown
    commands = typer.main.get_command(application()).commands
    return markdown.replace(PLACEHOLDER, "\n\n".join(map(section, commands.values())))


def section(command):
    """A command's usage and help, and a table for each panel of its flags."""
    shown = [item for item in command.params if not item.hidden]
    arguments = [item.name.upper() for item in shown if item.param_type_name == "argument"]
    panels = {}
    for item in shown:
        panels.setdefault(item.rich_help_panel or "Argument or flag", []).append(row(item))
    tables = ["\n".join([f"| {panel} | |", "|---|---|", *rows]) for panel, rows in panels.items()]
    usage = " ".join(["uqzoo", command.name, *arguments, "[FLAGS]"])
    parts = [f"## uqzoo {command.name}", f"```sh\n{usage}\n```", inspect.cleandoc(command.help)]
    return "\n\n".join([*parts, *tables])


def row(item):
    is_flag = item.param_type_name == "option"
    name = ", ".join([*item.opts, *item.secondary_opts]) if is_flag else item.name.upper()
    name += f" {item.metavar}" if is_flag and item.metavar else ""
    words = [item.help or ""]
    if item.required and is_flag:
        words.append("Required.")
    elif item.default is not None and not isinstance(item.default, bool):
        words.append(f"By default, `{item.default}`.")
    text = " ".join(" ".join(words).split()).replace("|", r"\|").replace("*", r"\*")
    return f"| `{name}` | {text} |"
