"""What each column of a training table is for: from the options, and from its name and values."""

import re
from collections.abc import Collection, Mapping

from uqzoo.base.audience import for_audience, option
from uqzoo.base.errors import InputError
from uqzoo.data.columns import MAX_LEVELS
from uqzoo.findings import Finding
from uqzoo.findings.reading import column_pooled, effects_suggested
from uqzoo.tables import Columns, Table, choose_features
from uqzoo.tables.names import IDENTIFIER, fold
from uqzoo.workflow.job import Roles

#: The roles of columns that describe the target.
DESCRIBING = ("noise", "exposure", "censored", "trials", "weight")
PLACES = ("longitude", "latitude")
_GROUP_NAME = re.compile(
    r"(?!(n|no|num|number) |.* (per|in|to|at|from|of) )"  # "years at school" is a quantity
    r"(.* )?(code|site|station|school|batch|subject|patient|participant|lab|county|plot|group"
    r"|cluster|lot|store|shop|outlet|branch|clinic|hospital|farm|herd|region|district|zip|zipcode"
    r"|postcode|team|machine|operator|customer)( ?(id|no|nr|num|number))?"
)
#: A column of labels looks like groups from this many levels.
_MANY_LEVELS = 20
#: One that is named like groups needs only this many.
FEW_LEVELS = 5


def named(role_of: Mapping[str, str], *roles: str) -> list[str]:
    """The columns that have any of these roles."""
    return [name for name, role in role_of.items() if role in roles]


def assign(
    table: Table, roles: Roles, in_formulas: Mapping[str, str]
) -> tuple[dict[str, str], list[Finding]]:
    """Each column's role, the target first, and notes on the choice of inputs.

    `in_formulas` has the role of each column that a formula names.
    """
    role_of = _given_roles(table, roles)
    # A group is an input as well only if the user lists it.
    may_be_listed = ("group", *PLACES) if roles.features else ()
    taken = [name for name, role in role_of.items() if role not in may_be_listed]
    inputs, notes = choose_features(table, features=roles.features, exclude=taken)
    notes = [note for note in notes if note.figures["column"] not in in_formulas]
    for name, role in in_formulas.items():
        if role_of.get(name, "group") == "group" or (role_of[name], role) == ("effect", "input"):
            role_of[name] = role
    inputs = [name for name in inputs if name not in in_formulas]
    if roles.time:
        time = table.column(roles.time)
        notes = [note for note in notes if note.figures["column"] != time]
        if time not in (*role_of, *inputs):
            role_of[time] = "time" if roles.features else "input"
            if not roles.features:  # a date takes the place of the year and the month that make it
                inputs = [name for name in inputs if name not in table.spare_dates.get(time, ())]
    if table.is_file and len(table.names) == 1 and re.search("[,;\t]", table.names[0]):
        raise InputError(
            f"{table.name} has no inputs for {roles.target!r}. Check {option('delimiter', ...)}."
        )
    places = named(role_of, *PLACES)
    return role_of | {name: "input" for name in inputs if name not in places}, notes


def pool_many_labels(
    role_of: dict[str, str], columns: Columns, fixed: Collection[str]
) -> tuple[dict[str, str], list[Finding]]:
    """Make a random effect of each input that has too many labels to encode, unless `fixed`."""
    role_of = dict(role_of)
    notes = []
    for name in named(role_of, "input"):
        labels = len(columns.rules[name].levels)
        # A missing label is encoded as one more level.
        levels = labels + 1 if columns.frame[name].hasnans else labels
        if levels > MAX_LEVELS and name not in fixed:
            role_of[name] = "effect"
            notes.append(column_pooled(name, labels))
    return role_of, notes


def suggest_effects(role_of: dict[str, str], columns: Columns) -> list[Finding]:
    """A note on any inputs of labels that look like groups."""
    names = []
    for name in named(role_of, "input"):
        fewest = FEW_LEVELS if is_named_like_groups(name) else _MANY_LEVELS
        if fewest <= len(columns.rules[name].levels) <= len(columns.frame) / 2:
            names.append(name)
    return [effects_suggested(names)] if names else []


def is_named_like_groups(name: str) -> bool:
    """Whether a column's name says that its values are labels of groups, as `store_id` does."""
    return is_named_like_identifier(name) or bool(_GROUP_NAME.fullmatch(_words(name)))


def is_named_like_identifier(name: str) -> bool:
    """Whether it says that they are no more than names, where `lot` may also be a size."""
    return bool(IDENTIFIER.fullmatch(_words(name)))


def _words(name: str) -> str:
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", " ", name))


def _given_roles(table: Table, roles: Roles) -> dict[str, str]:
    role_of = {table.column(roles.target): "target"}
    if roles.time and roles.group:
        raise InputError(
            f"{option('time', ...)} and {option('group', ...)} are two ways to hold rows out. "
            "Leave one out."
        )
    given = [("member", name) for name in table.select(roles.members)]
    effects = table.select(roles.effects)
    given += [("effect", name) for name in effects]
    if roles.places:
        places = table.select(roles.places)
        if len(places) != 2:
            example = for_audience(library="('lon', 'lat')", shell="lon,lat")
            raise InputError(
                f"{option('places', ...)} needs a longitude and then a latitude, such as {example}."
            )
        given += zip(PLACES, places, strict=True)
    for role in DESCRIBING:
        name = getattr(roles, f"{role}_column")
        if name is not None:
            given.append((role, name))
    if roles.group and table.column(roles.group) not in effects:
        given.append(("group", roles.group))
    for role, name in given:
        first_role = role_of.setdefault(table.column(name), role)
        if first_role != role:
            raise InputError(
                f"{name!r} cannot be both the {first_role} column and a {role} column. "
                "Give it one role."
            )
    return role_of
