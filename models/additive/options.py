"""The options of an `Additive` model, their checks, and the columns that they ask for."""

from dataclasses import KW_ONLY, dataclass
from itertools import permutations
from typing import Any

from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.models.additive.formula import check_columns, parse
from uqzoo.models.additive.terms import Formula, Others, is_restricted
from uqzoo.models.target_options import Observed

DEFAULT_FORMULA = "s(.)"


@dataclass(frozen=True, repr=False)
class Options(Observed):
    """See `Additive`."""

    formula: str | None = None
    _: KW_ONLY
    noise_formula: str | None = None
    noise_column: str | None = None

    def __post_init__(self) -> None:
        for name in ("formula", "noise_formula"):
            if not isinstance(getattr(self, name), str | None):
                raise InputError(f"{option(name)} must be text, such as 'a + s(b) + (1 | group)'.")
        super().__post_init__()
        rho = self.priors.get("ar_rho")
        if isinstance(rho, float) and not 0 < rho < 1:
            raise InputError(f"A fixed ar_rho must lie between 0 and 1, not at {rho:g}.")
        if self.parsed_noise is not None:
            _check_noise(self, self.parsed_noise)

    @property
    def parsed(self) -> Formula:
        """The formula's terms."""
        return parse(DEFAULT_FORMULA if self.formula is None else self.formula)

    @property
    def parsed_noise(self) -> Formula | None:
        """Those of the noise's, if it has any beside an intercept."""
        formula = None if self.noise_formula is None else parse(self.noise_formula)
        return formula if formula and formula.terms else None

    @property
    def _formulas(self) -> list[Formula]:
        return [self.parsed, *filter(None, [self.parsed_noise])]

    def restricted_inputs(self) -> set[str]:
        variables = [variable for formula in self._formulas for variable in formula.variables]
        return {name for v in variables if is_restricted(v.expression) for name in v.columns}

    def roles(self) -> dict[str, Any]:
        formulas = self._formulas
        variables = [variable for formula in formulas for variable in formula.variables]
        named = dict.fromkeys(column for variable in variables for column in variable.columns)
        others = [each for formula in formulas for each in formula.of_kind(Others)]
        # What the noise's formula alone leaves out may still be one of the mean's inputs.
        left_out = others[0].without if others else ()
        given = [(each,) if isinstance(each, str) else each for each in self.effects]
        groupings = [*given, *self.parsed.groupings]
        return {
            "effects": list(dict.fromkeys(groupings)),
            "places": self.places,
            "inputs": [*named, ...] if others else list(named),
            "ignored": [*left_out, self.parsed.target],
            "labels": [name for formula in formulas for name in formula.labels],
        }

    def check_table(self, columns: list[str], target: str | None) -> None:
        for text in filter(None, (self.formula, self.noise_formula)):
            check_columns(text, columns)
        left = self.parsed.target
        if left is not None and target is not None and left != target:
            raise InputError(
                f"The formula is for {left!r}, but the target is {target!r}. Give that column as "
                "y, or leave out the formula's left side."
            )


def _check_noise(model: Options, formula: Formula) -> None:
    if formula.groupings or formula.in_time or not formula.intercept:
        raise InputError(
            f"A {option('noise_formula')} takes an intercept, fixed terms and smooths. Write a "
            "group as a label, such as C(site), and time as s(date)."
        )
    for one, other in permutations([model.parsed, formula]):
        plain = {name for each in other.variables for name in each.columns} - {*other.labels}
        if both := [name for name in one.labels if name in plain]:
            raise InputError(
                f"One formula takes {both[0]!r} as labels, and the other has it outside C(). Write "
                "C() in both, or give the table a copy of that column."
            )
    if model.family.scale_parameter is None:
        raise InputError(model.family.refusal(option("noise_formula")))
    if model.noise_column:
        raise InputError(
            f"Give either a {option('noise_column')} or a {option('noise_formula')}. The formula "
            "may use that column, as in log(error)."
        )
