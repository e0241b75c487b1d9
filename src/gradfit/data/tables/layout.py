"""Where the table lies in a text file or a sheet: its names, its fields, its units and its first row of data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gradfit.data.schema import made_up_name
from gradfit.data.tables.header import HeaderSearch, too_few_names
from gradfit.data.tables.names import tidy
from gradfit.data.tables.options import ReadOptions
from gradfit.data.tables.record import Record, commonest, states_unit
from gradfit.errors import DataError

MAX_COLUMNS = 20_000


@dataclass(frozen=True)
class Layout:
    names: list[str]
    fields: list[int]  # the field that each column comes from
    width: int  # the number of fields in a row, empty ones at its end included
    named: bool
    unnamed: frozenset[int]
    lines_above: int  # above the first row of data
    notes: tuple[str, ...]
    units: dict[int, str]  # by position, where a row of units or a title states them
    may_repeat: bool  # whether a row like the header is the header again, and not data


def find_layout(records: Sequence[Record], label: str, reading: ReadOptions, expected: Sequence[str]) -> Layout:
    """The layout that the first records show. `expected` are names that the header should hold."""
    filled = [record for record in records if record.extent]
    rule_lines = {record.line for record in filled if record.is_rule}
    rows = [record for record in filled if not (record.is_comment or record.line in rule_lines)]
    if not rows:
        raise DataError(f"There are no rows in {label}. Check that it is the right file, and complete.")
    if max(len(record.cells) for record in rows) > MAX_COLUMNS:
        raise DataError(
            f"There are over {MAX_COLUMNS:,} fields in a row of {label}, which is the limit. "
            "Check --separator, or keep fewer columns."
        )
    search = HeaderSearch(rows, rule_lines, label, reading, expected)
    header = None if reading.header is False else search.header() or search.commented_header(filled)
    if header is not None and not reading.row_names:
        header = search.with_other_tier(header)
    notes, units = [], []
    if header is None:
        data = search.data_without_header()
        top, lines_above = data[0], data[0].line - 1
    else:
        data = [record for record in rows if record.line > header.last_line]
        top, lines_above = header, header.last_line
        # Dashes alone may as well be a row of missing cells, and are read as one.
        below = next((record for record in filled if record.line == lines_above + 1), header)
        lines_above += below.is_rule and not (below.cells[0] and all(map(search.markers.hides_word, below.cells)))
        if len(data) > 1 and search.is_units(data[0]):
            notes.append(f"Skipped line {data[0].line} of {label}, which holds units and no data.")
            units, lines_above = data[0].cells, data.pop(0).last_line
    if rows[0].line < top.line:
        notes.append(f"The table starts on line {top.line} of {label}; what is above it was skipped.")
    names, fields, width = _columns(header, data, label, reading)
    unnamed = frozenset(i for i, name in enumerate(names) if not name and header is not None)
    names = [name or made_up_name(position) for position, name in enumerate(names)]
    stated = _stated_units([record for record in filled if record.line < top.line], units, fields)
    may_repeat = header is not None and search.may_repeat(header)
    return Layout(names, fields, width, header is not None, unnamed, lines_above, tuple(notes), stated, may_repeat)


def _stated_units(titles: list[Record], row: list[str], fields: list[int]) -> dict[int, str]:
    shared = next((found[1] for title in titles for cell in title.cells if (found := states_unit(cell[:1000]))), "")
    own = {field: unit for field, cell in enumerate(row) if re.search(r"[^\W\d]|%", unit := cell.strip("()[]（） "))}
    return {position: unit for position, field in enumerate(fields) if (unit := own.get(field, shared))}


def _columns(
    header: Record | None, data: list[Record], label: str, reading: ReadOptions
) -> tuple[list[str], list[int], int]:
    """The names, the field of each, and the number of fields in a row."""
    length = commonest(len(record.cells) for record in data) if data else 0
    used = {field for field in range(length) if any(any(record.cells[field : field + 1]) for record in data)}
    if header is None:
        fields = list(range(min(used, default=0), max(used, default=0) + 1))
        return [""] * len(fields), fields, length
    names = [""] * reading.row_names + [tidy(cell) for cell in header.cells]
    extent = commonest(record.extent for record in data) if data else 0
    if extent > len(names):
        raise too_few_names(header, extent, label)
    extent = max(extent, header.extent + reading.row_names)
    fields = [field for field in range(extent) if names[field] or field in used]
    return [names[field] for field in fields], fields, max(length, extent)
