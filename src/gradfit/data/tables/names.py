"""Finding columns by name, forgiving letter case and spaces."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Integral

from gradfit.data.schema import made_up_name
from gradfit.data.tables.table import Table
from gradfit.errors import DataError, listing, suggestion


def tidy(text: str) -> str:
    """Text without stray spaces or padding, and with its accents composed."""
    return " ".join(unicodedata.normalize("NFC", text).strip("\0\ufeff\u200b").split())


def fold(text: str) -> str:
    """What all the spellings of a name or a category share."""
    return tidy(unicodedata.normalize("NFKC", text)).casefold()


def level_of(spelling: str, letter_case: str | None) -> str:
    """The level that a category's spelling belongs to."""
    if letter_case == "exact":
        return spelling
    return tidy(spelling) if letter_case == "keep" else fold(spelling)


class Finder:
    """Looks up the columns of one table."""

    def __init__(self, table: Table) -> None:
        self._table = table

    @cached_property
    def _exact(self) -> dict[str, list[int]]:
        return _index(self._table.names)

    @cached_property
    def _folded(self) -> dict[str, list[int]]:
        return _index(map(fold, self._table.names))

    def matches(self, name: str) -> list[int]:
        return self._exact.get(name) or self._folded.get(fold(name), [])

    def one(self, name: object) -> int:
        table = self._table
        if isinstance(name, Integral) and not table.named and 0 <= int(name) < len(table.names):
            return int(name)  # the labels that pandas gives to the columns of an array
        found = self.matches(str(name))
        if len(found) > 1:
            raise DataError(
                f"Columns {listing(position + 1 for position in found)} of {table.label} are all called "
                f"{str(name)!r}. Give each its own name."
            )
        if not found:
            remedy = "" if table.named or table.origin != "text" else " If it has a header, pass --header."
            raise DataError(
                f"There is no column {str(name)!r} in {table.label}. {suggestion(name, table.names)}{remedy}"
            )
        return found[0]

    def several(self, names: Iterable[object]) -> list[int]:
        """Each entry is a name or, failing that, names with commas between them."""
        positions = []
        for name in names:
            if isinstance(name, str) and "," in name and not self.matches(name):
                positions += [self.one(part) for part in name.split(",") if part.strip()]
            else:
                positions.append(self.one(name))
        return positions


def _index(names: Iterable[str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(name, []).append(position)
    return positions


def relocate(positions: Sequence[int], names: list[str], table: Table) -> Sequence[int]:
    """Where `table` has the columns that the first table, with these names, has at these positions."""
    if table.names == names:
        return positions
    if table.named and names != [made_up_name(position) for position in range(len(names))]:
        finder = Finder(table)
        return [finder.one(names[position]) for position in positions]
    if len(table.names) != len(names):
        raise DataError(
            f"There are {len(table.names)} columns in {table.label} but {len(names)} in the first table, "
            "and no names to match them by. Give every file a header."
        )
    return positions
