"""How each style of equation spells numbers, names and powers. Users' text always stays text."""

import keyword
import re
import unicodedata
from typing import Any

from gradfit.data.schema import PACKED_DATES, Schema
from gradfit.errors import GradfitError, printable
from gradfit.model.terms import Factor


class Notation:
    """Plain text."""

    is_code = False
    most_digits = 17
    times = " * "

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def number(self, value: float, digits: int) -> str:
        return repr(value).removesuffix(".0") if digits >= 17 else f"{value:.{digits}g}"

    def text(self, text: Any) -> str:
        return printable(text)

    def variable(self, factor: Factor) -> str:
        return self.text(factor.column.name)

    def power(self, base: str, power: int) -> str:
        return f"{base}^{power}"

    def indicator(self, factor: Factor) -> str:
        return f"[{self.variable(factor)} = {self.text(factor.label)}]"

    def factor(self, factor: Factor, center: float) -> str:
        if not factor.power:
            return self.indicator(factor)
        base = self.variable(factor)
        if center:
            base = f"({base} {'-' if center > 0 else '+'} {self.number(abs(center), 17)})"
        return base if factor.power == 1 else self.power(base, factor.power)

    def line(self, label: Any, has_reference: bool, right: str) -> str:
        """Against a reference class a score is the log-odds."""
        target = self.text(self.schema.target.name)
        if label is None:
            return f"{target} = {right}"
        return f"{self.text('log-odds' if has_reference else 'score')}({target}: {self.text(label)}) = {right}"


class Latex(Notation):
    times = r" \cdot "
    _ESCAPES = str.maketrans(
        {c: "\\" + c for c in "#$%&_{}"}
        | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    )

    def number(self, value: float, digits: int) -> str:
        mantissa, _, exponent = super().number(value, digits).partition("e")
        return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa

    def text(self, text: Any) -> str:
        return rf"\text{{{printable(text).translate(self._ESCAPES)}}}"

    def power(self, base: str, power: int) -> str:
        return f"{base}^{{{power}}}"


class Python(Notation):
    """An assignment. Names become identifiers, with underscores for what an identifier cannot hold."""

    is_code = True

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        names = [column.name for column in schema.features]
        # Names that are identifiers already keep them, whatever the others turn into.
        self._taken = {name for name in names if _identifier(name) == name}
        self._names = [name if _identifier(name) == name else self._fresh(name) for name in names]

    def _fresh(self, name: str) -> str:
        name = _identifier(name)
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def variable(self, factor: Factor) -> str:
        return self._names[factor.position]

    def power(self, base: str, power: int) -> str:
        return f"{base}**{power}.0"  # a whole power of an integer array would overflow in silence

    def indicator(self, factor: Factor) -> str:
        return f"({self.variable(factor)} == {factor.label!r})"

    def number(self, value: float, digits: int) -> str:
        return repr(value)

    def line(self, label: Any, has_reference: bool, right: str) -> str:
        name = self.schema.target.name if label is None else f"{'log_odds' if has_reference else 'score'}_{label}"
        return f"{self._fresh(name)} = {right}"


def _identifier(name: str) -> str:
    name = "".join(c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", name))
    name = name if name.isidentifier() else f"_{name}"
    return f"{name}_" if keyword.iskeyword(name) else name


class Excel(Notation):
    """A formula for row 2, with the features in columns A, B, C... in their order."""

    is_code = True
    most_digits = 15  # Excel drops any more
    _LONGEST = 8192
    _SERIAL_OF_1970 = 25569

    def variable(self, factor: Factor) -> str:
        letters, number = "", factor.position + 1
        while number:
            number, letter = divmod(number - 1, 26)
            letters = chr(ord("A") + letter) + letters
        cell = f"{letters}2"
        if factor.column.kind != "date":
            return cell
        unit = self.schema.reading.get("rules", {}).get(factor.column.name, {}).get("unit")
        if unit in PACKED_DATES.values():
            cell = self._unpacked(cell, len(unit))
        return f"({cell} - {self._SERIAL_OF_1970})"

    @staticmethod
    def _unpacked(cell: str, width: int) -> str:
        """The serial number of a date like 20240305."""
        year, *rest = (f"INT({cell} / {10**power})" if power else cell for power in range(width - 4, -1, -2))
        month, *rest = (f"MOD({part}, 100)" for part in rest)
        times = (f" + {part} / {per_day}" for part, per_day in zip(rest[1:], (24, 1440, 86_400), strict=False))
        return f"DATE({year}, {month}, {rest[0] if rest else 1}){''.join(times)}"

    def indicator(self, factor: Factor) -> str:
        label = factor.label
        if isinstance(label, str):
            label = '"' + re.sub(r"\s", " ", label).replace('"', '""') + '"'
            return f"({self.variable(factor)} = {printable(label)})"
        return f"({self.variable(factor)} = {str(label).upper()})"

    def line(self, label: Any, has_reference: bool, right: str) -> str:
        formula = f"={right}"
        if len(formula) > self._LONGEST:
            raise GradfitError("This equation is longer than an Excel formula may be. Use gradfit predict.")
        return formula


NOTATIONS: dict[str, type[Notation]] = {"text": Notation, "latex": Latex, "python": Python, "excel": Excel}
