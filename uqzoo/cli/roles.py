"""What each column of a training file is for: from the flags, and from its looks."""

import re
from dataclasses import replace

import pandas as pd

from uqzoo.base.errors import InputError, listed
from uqzoo.cli.flags import Roles
from uqzoo.data.columns import MAX_LEVELS
from uqzoo.tables import Columns, Table, choose_features
from uqzoo.tables.kinds import infer_rule
from uqzoo.tables.names import fold

#: The roles of columns that describe the target.
DESCRIBING = ("noise", "exposure", "censored")
_GROUPED = re.compile(
    r"(.* )?(id|site|station|school|batch|subject|patient|lab|county|plot|group|cluster|lot)( no)?"
)
#: A column of labels looks like groups from this many. One that is named like groups needs fewer.
_MANY_LEVELS = 20
_FEW_LEVELS = 5


def assign(table: Table, roles: Roles) -> tuple[dict[str, str], list[str]]:
    """Each column's role, the target first, and notes on the choice of inputs."""
    role_of = {table.column(roles.target): "target"}
    if roles.time and roles.group:
        raise InputError("--time and --group are two ways to hold rows out. Leave one out.")
    members = [("member", name) for name in table.select(roles.members or ())]
    effects = table.select(roles.effects or ())
    places = table.select(roles.places or ())
    if roles.places and len(places) != 2:
        raise InputError("--places needs a longitude and then a latitude, such as lon,lat.")
    named = [
        *members,
        *(("effect", name) for name in effects),
        *zip(("longitude", "latitude"), places, strict=False),
        *((role, getattr(roles, f"{role}_column")) for role in DESCRIBING),
    ]
    if roles.group and table.column(roles.group) not in effects:
        named.append(("group", roles.group))
    for role, name in named:
        if name is not None and role_of.setdefault(table.column(name), role) != role:
            raise InputError(
                f"{name!r} cannot be both the {role_of[table.column(name)]} column and a {role} "
                "column. Give it one role."
            )
    # A group is an input as well only if the user lists it.
    free = ("group", "longitude", "latitude") if roles.features else ()
    taken = [name for name, role in role_of.items() if role not in free]
    names, notes = choose_features(table, features=roles.features, exclude=taken)
    if roles.time and (time := table.column(roles.time)) not in (*role_of, *names):
        role_of[time] = "time" if roles.features else "input"
        notes = [note for note in notes if not note.startswith(f"Left out {time!r}")]
    if not (names or members or "input" in role_of.values() or effects or places):
        remedy = " ".join(notes) or "Add a column that could predict it, or check --delimiter."
        raise InputError(f"{table.path.name} has no inputs for {roles.target!r}. {remedy}")
    for cells in table.cells(effects) if effects else ():  # numbers here are only names
        if infer_rule(cells, table.options.missing, as_text=False).kind not in ("text", "date"):
            table.options = replace(table.options, text=(*table.options.text, cells.name))
    return role_of | {name: "input" for name in names if name not in places}, notes


def pooled(role_of: dict[str, str], columns: Columns) -> tuple[dict[str, str], list[str]]:
    """The roles where a column with too many labels to encode is an effect, and notes on that."""
    counts = {name: len(columns.rules[name].levels) for name in role_of if role_of[name] == "input"}
    many = {
        name: count
        for name, count in counts.items()
        if count >= MAX_LEVELS + (not columns.frame[name].hasnans)
    }
    notes = [
        f"{name!r} has {count:,} labels, too many to encode, so each gets a pooled effect."
        for name, count in many.items()
    ]
    return role_of | dict.fromkeys(many, "effect"), notes


def suggestion(table: Table, role_of: dict[str, str], columns: Columns) -> list[str]:
    """A note on any columns that look like groups, and have no effect."""
    left_out = [n for n in table.names if n not in role_of and table.names.count(n) == 1]
    left_out = [name for name in left_out if _GROUPED.fullmatch(fold(name))]
    values = {cells.name: cells.text for cells in table.cells(left_out)} if left_out else {}
    values |= {n: columns.frame[n] for n, role in role_of.items() if role in ("input", "group")}
    names = [
        n for n, cells in values.items() if _looks_grouped(n, cells, role_of.get(n) == "group")
    ]
    return (
        [
            f"{listed(names, 4)} look{'s' * (len(names) == 1)} like groups. With --effects "
            f"{names[0]}, levels with few rows borrow from the others, and new ones are predicted."
        ]
        if names
        else []
    )


def _looks_grouped(name: str, values: pd.Series, is_group: bool) -> bool:
    named = is_group or bool(_GROUPED.fullmatch(fold(name)))
    count = values.nunique()
    if not is_group and (
        values.dtype.kind == "M" or (values.dtype == float and (not named or (values % 1).any()))
    ):
        return False
    return bool((_FEW_LEVELS if named else _MANY_LEVELS) <= count <= len(values) / 2)
