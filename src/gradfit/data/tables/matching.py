"""Finding a model's columns in new rows, and the rules by which to read them."""

from collections.abc import Sequence

from gradfit.data.schema import Column, Schema
from gradfit.data.tables.names import Finder, fold
from gradfit.data.tables.options import ReadOptions
from gradfit.data.tables.plan import Field, Form, Plan, Rule, saved_rule
from gradfit.data.tables.planning import Survey, markers_for
from gradfit.data.tables.table import Table
from gradfit.errors import DataError, listing


def prime_tables(schema: Schema, tables: Sequence[Table], reading: ReadOptions) -> None:
    """A few new rows show too little of their form, so what the fitted ones showed counts too."""
    for table in (table for table in tables if table.origin == "text" and table.names):
        first = fold(table.names[0]) if table.named and schema.named else None
        columns = [c for c in (*schema.features, schema.target) if c.labels and first in (None, fold(c.name))]
        table.take_as_data([label for column in columns for label in column.labels if isinstance(label, str)])
        has_commas = len(schema.features) == 1 and saved_rule(schema, schema.features[0].name).decimal == "comma"
        if has_commas and table.separator == "," and len(table.names) == 2 and not (table.named or reading.separator):
            raise DataError(
                f"The commas in {table.label} could divide two columns, or be decimal marks as in the fitted table. "
                "Pass --separator ';' if they are decimal marks, or --separator ',' if not."
            )


def model_plan(survey: Survey, schema: Schema, reading: ReadOptions, with_target: bool, strict: bool) -> Plan:
    table = survey.table
    columns = [*schema.features, *[schema.target] * with_target]
    positions = _positions(table, schema, columns)
    by_position, markers = dict(zip(positions, columns, strict=True)), markers_for(reading.missing, strict)
    sparse = {p for p, column in by_position.items() if column.kind == "sparse"} if table.sparse else set()
    sparse = sparse if sparse.issubset(table.sparse) and not markers.numbers else set()
    if sparse:
        dense = iter(model_fields(survey, schema, {p: c for p, c in by_position.items() if p not in sparse}))
        fields = [Field(c.name, p, "sparse") if p in sparse else next(dense) for p, c in by_position.items()]
    else:
        fields = model_fields(survey, schema, by_position)
    return Plan(
        table.names,
        fields[: len(schema.features)],
        fields[-1] if with_target else None,
        None,
        markers,
        # The levels are keys made under the model's rule, so no other will match them.
        schema.reading.get("letter_case", "exact"),
        strict,
        None if reading.decimal else table.semicolons,
    )


def model_fields(survey: Survey, schema: Schema, by_position: dict[int, Column]) -> list[Field]:
    table = survey.table
    rules: dict[int, Rule] = {}
    forms = {p: _form(column) for p, column in by_position.items() if p not in table.numeric or column.kind != "number"}
    if surveyed := [p for p, form in forms.items() if form in ("number", "date") and p not in table.numeric]:
        survey.look_at(surveyed)
        for position in surveyed:
            if forms[position] == "number" and (counts := survey.evidence[position].counts)["boolean"]:
                forms[position] = "boolean" if 2 * counts["boolean"] > counts["present"] else "number"
        saved = {p: saved_rule(schema, by_position[p].name) for p in surveyed}
        rules = survey.rules({p: forms[p] for p in surveyed}, saved)
    return [
        _field(column, p, rules.get(p) or Rule(forms[p])) if p in forms else Field(column.name, p)
        for p, column in by_position.items()
    ]


def fields_like(survey: Survey, earlier: Schema, positions: Sequence[int]) -> list[Field]:
    """The features of further rows to fit: read as the earlier ones were, but open to new levels."""
    if len(earlier.positions("sparse")) and not earlier.reading:
        raise DataError("The earlier rows came as a sparse matrix. Give these as a sparse matrix or an array too.")
    fields = model_fields(survey, earlier, dict(zip(positions, earlier.features, strict=True)))
    return [field._replace(levels=None, labels=(), floats=float in map(type, field.labels)) for field in fields]


def _field(column: Column, position: int, rule: Rule) -> Field:
    kind = "number" if column.kind == "sparse" else column.kind
    return Field(column.name, position, kind, rule, column.levels or None, labels=column.labels)


def agreed_units(tables: Sequence[Table], plan: Plan, fitted: Schema | None) -> dict[str, str]:
    """The units that stand above the used columns, which must be the same wherever they are stated."""
    units: dict[str, str] = dict(fitted.reading.get("units", {})) if fitted else {}
    places = dict.fromkeys(units, "the fitted table")
    for table in (table for table in tables if table.units):
        from gradfit.data.tables.numbers import is_same_unit

        for name, position, kind, *_ in plan.within(table).fields:
            if kind != "number" or not (unit := table.units.get(position)):
                continue
            if not is_same_unit(first := units.setdefault(name, unit), unit):
                raise DataError(
                    f"Column {name!r} is in {unit!r} in {table.label}, but in {first!r} in {places[name]}. Convert "
                    "it or, if these are one unit, spell them alike."
                )
            places.setdefault(name, table.label)
    return units


def reads_alike(earlier: Plan, later: Plan, survey: Survey) -> bool:
    """Whether the rows that the earlier plan could read have the same values under the later one."""
    for old, new in zip(earlier.fields, later.fields, strict=True):
        before, after = old.rule, new.rule
        if (before.form, before.unit) != (after.form, after.unit) or before.date_order not in ("", after.date_order):
            return False
        if before.decimal not in ("whole", after.decimal) and (before.decimal, after.decimal) != ("plain", "point"):
            evidence = survey.evidence[old.position]
            if evidence.doubts or (evidence.counts["point"] and evidence.counts["comma"]):
                return False
    return True


def _form(column: Column) -> Form:
    if column.kind != "category":
        return "date" if column.kind == "date" else "number"
    level = column.levels[0]
    return "text" if isinstance(level, str) else "boolean" if isinstance(level, bool) else "number"


def _positions(table: Table, schema: Schema, columns: Sequence[Column]) -> Sequence[int]:
    width, names = len(table.names), [column.name for column in columns]
    if table.named and table.names[: len(names)] == names and len(set(table.names)) == width:
        return range(len(names))
    if table.named:
        finder = Finder(table)
        if schema.named or all(map(finder.matches, names[: len(schema.features)])):
            if schema.named or finder.matches(names[-1]):
                return [finder.one(name) for name in names]
            return [*(finder.one(name) for name in names[:-1]), width - 1]
    if width == schema.reading.get("width"):  # laid out like the table that was fitted
        return list(schema.reading["positions"][: len(columns)])
    if width != len(columns):
        raise DataError(
            f"The model needs {len(columns):,} columns ({listing(names)}), but {table.label} has {width:,}, "
            "and no names to match them by. Give it just those columns, in that order, or a header with "
            "their names."
        )
    return range(width)
