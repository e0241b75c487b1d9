"""The cells of one column, read by its rule as numbers or as words."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.data.arrays import in_days
from gradfit.data.block import SIGN
from gradfit.data.schema import CLOCKS
from gradfit.data.tables.markers import Markers
from gradfit.data.tables.names import fold
from gradfit.data.tables.plan import Field, Rule
from gradfit.data.tables.table import Cells, Chunk, Words
from gradfit.errors import DataError
from gradfit.maths.types import Array

if TYPE_CHECKING:
    import polars as pl

TRUTHS = {"false": 0.0, "true": 1.0}
_FEW_ROWS, _GUESS_ROWS = 2000, 10_000


class BadCellError(DataError):
    """A cell that its column's rule cannot read."""


class OtherRuleError(BadCellError):
    """Another rule would read the cell, so the first rows may have given the wrong idea of the column."""

    column: str


def as_words(cells: Cells) -> Words:
    if isinstance(cells, Words):
        return cells
    if isinstance(cells, np.ndarray):
        values, codes = np.unique(cells, return_inverse=True)
        if cells.dtype.kind == "M":
            texts = np.datetime_as_string(values, unit="auto").tolist()
        else:
            texts = [str(whole_if_possible(value)) for value in values.tolist()]
        return Words(np.where(cells == cells, codes, -1), texts)
    # Finding the distinct values takes as long as looking them up, and a few rows show nearly all of them.
    words = _looked_up(cells, cells.gather_every(step) if (step := len(cells) // _GUESS_ROWS) > 1 else cells)
    if step < 2 or np.count_nonzero(words.codes < 0) == cells.null_count():
        return words
    is_missed = (words.codes < 0) & cells.is_not_null().to_numpy()
    rest, codes = _looked_up(missed := cells.filter(is_missed), missed), words.codes.copy()
    codes[is_missed] = rest.codes + len(words.values)
    return Words(codes, words.values + rest.values)


def _looked_up(text: pl.Series, among: pl.Series) -> Words:
    import polars as pl

    if len(text) <= _FEW_ROWS:  # Polars' queries have a fixed cost
        places: dict[str, int] = {}
        codes = [-1 if cell is None else places.setdefault(cell, len(places)) for cell in text.to_list()]
        return Words(np.array(codes, np.int32), list(places))
    distinct = among.drop_nulls().unique()
    return Words(_codes_of(text.cast(pl.Enum(distinct), strict=False)), distinct.to_list())


def categorical_words(column: pl.Series) -> Words:
    """Just the words that it holds: Polars may share one list of categories among all the columns of a process."""
    codes = _codes_of(column)
    a_row_of = np.full(codes.max(initial=-1) + 2, -1)
    a_row_of[codes] = np.arange(len(codes))
    is_held = a_row_of[:-1] >= 0
    places = np.append(is_held.cumsum() - 1, -1).astype(np.int32)
    words = column.gather(a_row_of[:-1][is_held]).cast(str).to_list()
    return Words(codes if is_held.all() else places.take(codes), words)


def _codes_of(column: pl.Series) -> Array:
    import polars as pl

    return column.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()


def whole_if_possible(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def read_words(cells: Cells, markers: Markers | None) -> Words:
    """The words, with the markers of a missing cell taken for what they mean."""
    words = as_words(cells)
    hidden = [markers.hides_word(value) for value in words.values] if markers else []
    if not any(hidden):
        return words
    recoded = np.append(np.where(hidden, -1, np.arange(len(hidden))), -1)
    return Words(recoded[words.codes], words.values)


def read_numbers(chunk: Chunk, field: Field, markers: Markers, tally: Counter[Any]) -> Array:
    """The column as numbers, NaN where a cell is missing. An array of numbers is handed on untouched."""
    cells = chunk.column(field.position)
    if isinstance(cells, np.ndarray) and field.rule.form == "date" and cells.dtype.kind in "iuf":
        cells = as_words(cells)  # 20240305, which a frame holds as a number
    if isinstance(cells, np.ndarray):
        numbers = _from_array(cells, chunk, field)
    else:
        numbers = _from_text(cells, chunk, field, markers, tally)
    are_values = markers.numbers or markers.figures
    if are_values and (marked := np.isin(numbers, _marked_values(markers, field.rule))).any():
        return np.where(marked, np.nan, numbers)
    return numbers


def _marked_values(markers: Markers, rule: Rule) -> Array | list[float]:
    """Dates and times become days, and 9999 is no marker for the day of that number."""
    if rule.form != "date" and rule.unit not in CLOCKS:
        return markers.numbers
    import polars as pl

    return parse(pl.Series(sorted(markers.words)), rule)


def _from_array(cells: Array, chunk: Chunk, field: Field) -> Array:
    is_date = cells.dtype.kind == "M"
    if is_date != (field.rule.form == "date") and (present := cells == cells).any():
        raise _bad_cell(chunk, int(present.argmax()), field, str(cells[present.argmax()]))
    if is_date:
        return in_days(cells)
    return cells.view(np.uint8) if cells.dtype.kind == "b" and field.kind != "category" else cells


def _from_text(cells: Words | pl.Series, chunk: Chunk, field: Field, markers: Markers, tally: Counter[Any]) -> Array:
    import polars as pl

    from gradfit.data.tables.numbers import are_percentages, signs_in

    rule = field.rule
    if not isinstance(cells, Words) and (bare := _bare_or_missing(cells, rule, markers)) is not None:
        return bare
    if rule.form == "boolean":  # few values, each costly to read
        cells = as_words(cells)
    text = pl.Series(cells.values, dtype=pl.String) if isinstance(cells, Words) else cells
    if markers.figures:
        text = text.set(text.str.strip_chars().str.to_lowercase().is_in(markers.figures).fill_null(False), None)
    numbers = parse(text, rule)
    unread = np.isnan(numbers) & text.is_not_null().to_numpy()
    if unread.any():
        strays = [cell for cell in text.filter(unread).unique() if not markers.hides_number(cell)]
        unread = text.is_in(strays).fill_null(False).to_numpy()
    if rule.form == "number" and (signs := signs_in(text.filter(~np.isnan(numbers)))):
        tally.update((SIGN, field.name, sign) for sign in signs)
        if "%" in signs and rule.unit != "%":
            unread |= are_percentages(text)
    if isinstance(cells, Words):
        numbers, unread = np.append(numbers, np.nan)[cells.codes], np.append(unread, False)[cells.codes]
    if unread.any():
        row = int(unread.argmax())
        raise _bad_cell(chunk, row, field, text[int(cells.codes[row]) if isinstance(cells, Words) else row])
    return numbers


def _bare_or_missing(text: pl.Series, rule: Rule, markers: Markers) -> Array | None:
    """A column with an NA in it arrives as text, and so do all those of a chunk with one odd cell or row."""
    from gradfit.data.tables.numbers import parse_plain

    if rule.form != "number" or rule.unit:
        return None
    if (first := str(text.first() or "")).strip(" +-.,0123456789eE") and not markers.hides_number(first):
        return None
    values = parse_plain(text, rule.decimal)
    numbers = (values.fill_null(np.nan) if values.has_nulls() else values).to_numpy()
    return numbers if are_missing(text, np.isnan(numbers), markers) else None


def are_missing(text: pl.Series, among: Array, markers: Markers) -> bool:
    """Whether all these cells, which include the empty ones, mark a gap."""
    if np.count_nonzero(among) == text.null_count():
        return True
    if not markers.hides_number(text[int(among.argmax())] or ""):  # before a search of a column of words
        return False
    return all(map(markers.hides_number, text.filter(among).drop_nulls().unique()))


def parse(text: pl.Series, rule: Rule) -> Array:
    from gradfit.data.tables.clocks import parse_clock
    from gradfit.data.tables.dates import parse_dates
    from gradfit.data.tables.numbers import parse_numbers

    if rule.form == "date":
        return parse_dates(text, rule.date_order)
    if rule.unit in CLOCKS:
        return parse_clock(text, rule.unit)
    if rule.form == "boolean":
        truths = {**TRUTHS, "0": 0.0, "1": 1.0}
        return np.array([truths.get(fold(cell), np.nan) for cell in text], float)
    return parse_numbers(text, rule.decimal, rule.unit)


def _bad_cell(chunk: Chunk, row: int, field: Field, cell: str) -> BadCellError:
    import polars as pl

    rule = field.rule
    number = {"": "a number", "%": "a percentage with its sign, or a share up to 1"}.get(
        rule.unit, f"a time as {rule.unit}" if rule.unit in CLOCKS else f"a number in {rule.unit!r}"
    )
    wanted = {"date": "a date", "boolean": "true or false"}.get(rule.form, number)
    found = f"Column {field.name!r} has {cell.strip()[:80]!r} in {chunk.place(row)}"
    if rule.form == "date":
        others = {f"--date-order {order}": Rule("date", date_order=order) for order in ("dmy", "mdy", "ymd")}
    else:
        others = {f"--decimal {mark}": Rule(decimal=mark, unit=rule.unit) for mark in ("point", "comma")}
    flags = [flag for flag, other in others.items() if not np.isnan(parse(pl.Series([cell]), other)[0])]
    error: BadCellError
    if flags and rule.form == "number" and rule.unit != "%" and cell.strip().endswith(("%", "％")):
        error = OtherRuleError(f"{found}, where other cells are not percentages. Write all its cells the same way.")
    elif flags and rule.form != "boolean":
        error = OtherRuleError(
            f"{found}, which is not {wanted} as this column is being read. Write all its cells the same way, "
            f"or pass {' or '.join(flags)}."
        )
    elif field.kind == "category":
        error = OtherRuleError(f"{found}, where the other cells are {wanted}. Correct it, or list it in --missing.")
    else:
        return stray_word(found, wanted)
    error.column = field.name
    return error


def stray_word(found: str, wanted: str) -> BadCellError:
    return BadCellError(
        f"{found}, which is not {wanted}. Correct the cell or delete its row; list it in --missing if it "
        "marks a gap; or name the column in --categories if it holds labels."
    )
