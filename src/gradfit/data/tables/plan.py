"""Which columns a fit uses, and by what rules their cells are read."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from gradfit.data.block import MAX_LEVELS
from gradfit.data.schema import Column, Kind, Schema
from gradfit.data.tables.markers import Markers
from gradfit.data.tables.names import level_of, relocate
from gradfit.data.tables.options import ReadOptions
from gradfit.data.tables.table import Hint, Table

type Form = Literal["number", "boolean", "date", "text"]


class Rule(NamedTuple):
    """How the text of a column becomes values."""

    form: Form = "number"
    decimal: str = "plain"  # a convention of `parse_numbers`
    date_order: str = ""
    unit: str = ""
    bare: bool = True  # whether the cells seen so far were numbers and nothing else


class Field(NamedTuple):
    name: str
    position: int
    kind: Kind = "number"
    rule: Rule = Rule()
    # Known beforehand only when new rows are read for a model.
    levels: tuple[Any, ...] | None = None
    # Whether a category's numbers came as floats, which 1.0 in a file does not say.
    floats: bool = False
    labels: tuple[Any, ...] = ()  # a model's levels as the user wrote them
    most_levels: int = MAX_LEVELS  # if fewer, then more would show that the column may be no category


@dataclass(slots=True)
class Plan:
    names: list[str]  # of all the columns of the first table, to which the positions refer
    features: list[Field]
    target: Field | None
    weights: Field | None
    markers: Markers
    # "merge", "keep", "exact" (spaces count too), or None: merge unless case may carry meaning.
    letter_case: str | None
    strict: bool
    # Whether the first table has semicolons, or None if the user named the decimal mark.
    semicolons: bool | None

    @property
    def fields(self) -> list[Field]:
        return [*self.features, *filter(None, (self.target, self.weights))]

    def key(self, spelling: str) -> str:
        return level_of(spelling, self.letter_case)

    def hints(self) -> dict[int, Hint]:
        return {field.position: _hint(field.rule) for field in self.fields}

    def within(self, table: Table) -> Plan:
        """The plan for a table whose columns may come in another order, or with another separator."""
        is_foreign = table.origin == "text" and self.semicolons not in (None, table.semicolons)
        if table.names == self.names and not is_foreign:
            return self
        positions = iter(relocate([field.position for field in self.fields], self.names, table))

        def moved(field: Field) -> Field:
            # What 1,234 meant in the first file says nothing about this one.
            decimal = _WARY.get(field.rule.decimal, field.rule.decimal) if is_foreign else field.rule.decimal
            return field._replace(position=next(positions), rule=field.rule._replace(decimal=decimal))

        return replace(
            self,
            names=table.names,
            features=list(map(moved, self.features)),
            target=self.target and moved(self.target),
            weights=self.weights and moved(self.weights),
        )

    def schema(self, named: bool, options: ReadOptions) -> Schema:
        assert self.target is not None
        used = [*self.features, self.target]
        reading = {
            "width": len(self.names),
            "positions": [field.position for field in used],
            "rules": {field.name: _saved(field.rule) for field in used if field.rule != _USUAL},
            "missing": None if options.missing is None else list(options.missing),
            "letter_case": self.letter_case,
        } | ({"totals": options.totals} if options.totals else {})
        return Schema(
            tuple([Column(field.name, field.kind) for field in self.features]),
            Column(self.target.name, self.target.kind),
            self.weights.name if self.weights else None,
            named,
            reading,
        )


_USUAL = Rule()
_WARY = {"point": "plain", "comma": "whole"}
_SAVED = ("decimal", "date_order", "unit")


def _hint(rule: Rule) -> Hint:
    if rule.form != "number" or not rule.bare:
        return "text"
    return "comma" if rule.decimal == "comma" else "whole" if rule.decimal == "whole" else "point"


def _saved(rule: Rule) -> dict[str, str]:
    return {name: getattr(rule, name) for name in _SAVED if getattr(rule, name) != getattr(_USUAL, name)}


def saved_rule(schema: Schema, name: str) -> Rule:
    saved = schema.reading.get("rules", {}).get(name, {})
    return Rule(**{key: saved[key] for key in _SAVED if key in saved})
