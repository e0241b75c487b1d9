"""Errors and warnings. Every message names the cause and the remedy."""

from collections.abc import Iterable


class GradfitError(ValueError):
    """Input that gradfit cannot use."""


class OptionError(GradfitError):
    """An unknown, invalid or contradictory option."""


class DataError(GradfitError):
    """A table or an array that cannot be read or fitted."""


class NotFiniteError(DataError):
    """A NaN or an infinity among the rows."""


class ModelFileError(GradfitError):
    """A saved model that cannot be opened."""


class DivergedError(GradfitError):
    """A fit that diverged was asked for an answer."""


class GradfitWarning(UserWarning):
    """A fit whose result needs a second look."""


class ConvergenceWarning(GradfitWarning):
    """The descent diverged, or stopped short of the optimum."""


class DependentColumnsWarning(GradfitWarning):
    """Some terms are combinations of others, so their coefficients are not unique."""


class SeparationWarning(GradfitWarning):
    """The classes can be split, so no finite optimum exists."""


def printable(text: object) -> str:
    """Users' text with its control characters spelled out, so that it cannot drive a terminal."""
    whole = str(text)
    return (
        whole
        if whole.isprintable()
        else "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in whole)
    )


def listing(names: Iterable[object], most: int = 8) -> str:
    """'a, b and c', cut short after `most` names."""
    given = list(names)
    shown = [*map(printable, given[:most]), *[f"{len(given) - most:,} more"] * (len(given) > most)]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def suggestion(unknown: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    from difflib import get_close_matches

    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(str(unknown).casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {listing(by_folded.values(), 20)}."
