"""What frames and files have in common: named columns, whose cells arrive a chunk at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    import polars as pl

    from gradfit.data.chunked import Chunked
    from gradfit.maths.types import Array


@dataclass(frozen=True, slots=True)
class Words:
    """Text by its distinct values: row i holds `values[codes[i]]`, or nothing where the code is -1."""

    codes: Array
    values: list[str]

    def __getitem__(self, rows: slice) -> Words:
        return Words(self.codes[rows], self.values)


# A column as the table holds it: numbers, booleans or datetime64 in an array, or else text.
type Cells = Array | Words | pl.Series
# How a text file may parse a column by itself, which is far quicker than handing over its text.
type Hint = Literal["point", "comma", "whole", "text"]


class Chunk(ABC):
    """A run of rows, before their cells are interpreted."""

    n_rows: int
    # Rows that hold no data, such as empty ones and totals. Their cells read as empty.
    ignored: Array | None = None
    totals: Sequence[int] = ()
    stays = False  # whether all its rows remain in memory anyway
    n_commented = 0  # comments that fill every column, as data would

    @abstractmethod
    def column(self, position: int) -> Cells: ...

    @abstractmethod
    def place(self, row: int) -> str:
        """Where the user will find a row, such as 'line 7 of golf.csv'."""

    @abstractmethod
    def verbatim(self) -> pl.DataFrame:
        """Every column as it was read."""

    def matrix(self, positions: Sequence[int]) -> Array | None:
        """These columns as one 2-D view, if that is how they lie in memory."""
        return None

    def chunked(self, position: int) -> Chunked | None:
        """A column of numbers that `column` would have to copy into one array."""
        return None

    def sparse(self, positions: Sequence[int]) -> Any:
        """Some of its table's `sparse` columns as a CSR array. Such a table is one chunk."""
        raise NotImplementedError


class Piece(NamedTuple):
    """A chunk that has yet to be parsed, so that it can be skipped or handed to a thread."""

    load: Callable[[], Chunk]
    progress: float | None = None  # the share of the table that ends here


class Table(ABC):
    """One frame, file or sheet."""

    label: str
    names: list[str]
    named: bool = True  # False if all the names are made up
    origin: Literal["memory", "typed file", "text"]
    unnamed: Collection[int] = ()
    index_names: Collection[str] = ()  # of columns that were a pandas index, and stand last only for that reason
    # Columns of a text file that begin with bare fractions. If all the first rows parse so, `head` gives the numbers.
    marks: Mapping[int, Hint] = {}
    sparse: Collection[int] = ()  # columns that store only their few values other than 0
    # Columns whose type already says that they hold numbers, or categories.
    numeric: Collection[int] = ()
    categorical: Collection[int] = ()
    separator = ""  # of a text file
    notes: Sequence[str] = ()
    units: Mapping[int, str] = {}  # stated above the rows, by position

    @property
    def semicolons(self) -> bool:
        """They come from places where 1.234 is more than a thousand."""
        return self.separator == ";"

    def take_as_data(self, levels: Sequence[str]) -> None:  # noqa: B027
        """Before any row is read: in the first column these words mark no total and no header."""

    @abstractmethod
    def head(self) -> tuple[Chunk, bool]:
        """The first rows, whatever the size of the pieces, and whether they are all the rows."""

    @abstractmethod
    def pieces(self, wanted: Mapping[int, Hint] | None) -> Iterator[Piece]:
        """All the rows, with at least the wanted columns; given None, with every column as it stands."""

    def split(self) -> Sequence[Table]:
        """Parts that workers can read on their own."""
        return [self]
