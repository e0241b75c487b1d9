"""The terms of a model as its user knows them: their order, their columns and their names."""

from typing import Any, NamedTuple

import numpy as np

from gradfit.data.schema import Column, Schema
from gradfit.maths.basis import Basis
from gradfit.maths.types import Array


class Factor(NamedTuple):
    """A power of a feature, or (with power 0) the indicator of one of its levels."""

    position: int
    column: Column
    power: int
    label: Any = None


def kept_terms(schema: Schema, basis: Basis, intercept: bool) -> Array:
    """The intercept, the features in their own order, then the products.

    A category's first level is the reference. With no intercept, the first category keeps it, as in R.
    """
    if basis.size == basis.n_polynomial or basis.size == basis.n_sparse + 1:
        return np.arange(1 - intercept, basis.size)
    counts = [len(levels) for levels in basis.levels]
    owners = np.concatenate([
        [-1],
        schema.positions("number", "date"),
        np.full(basis.n_polynomial - basis.n_columns - 1, len(schema.features)),
        np.repeat(schema.positions("category"), counts),
        schema.positions("sparse"),
    ])  # fmt: skip
    fitted = np.ones(basis.size, bool)
    fitted[0] = intercept
    references = basis.n_polynomial + np.cumsum([0, *counts])[:-1]
    fitted[references[1 - intercept :]] = False
    order = np.argsort(owners, kind="stable")
    return order[fitted[order]]


def term_factors(schema: Schema, basis: Basis) -> list[tuple[Factor, ...]]:
    """For each term of the basis."""
    features, numeric = schema.features, schema.positions("number", "date").tolist()
    powers = range(1, len(basis.terms.counts))
    each = {(c, power): Factor(p, features[p], power) for c, p in enumerate(numeric) for power in powers}
    factors = [tuple(map(each.__getitem__, monomial)) for monomial in basis.terms.monomials]
    for position in schema.positions("category").tolist():
        factors += [(Factor(position, features[position], 0, label),) for label in features[position].labels]
    return factors + [(Factor(p, features[p], 1),) for p in schema.positions("sparse").tolist()]


def term_names(schema: Schema, basis: Basis, terms: Array) -> list[str]:
    """Of these terms of the basis."""
    if basis.size == basis.n_columns + basis.n_sparse + 1:  # plain columns alone, which is far quicker
        names = [*schema.names, "intercept"]
        positions = np.concatenate([[-1], schema.positions("number", "date"), schema.positions("sparse")])
        return [names[position] for position in positions[terms].tolist()]
    factors = term_factors(schema, basis)
    return [term_name(factors[term]) for term in terms.tolist()]


def term_name(factors: tuple[Factor, ...]) -> str:
    return "*".join(map(_factor_name, factors)) or "intercept"


def _factor_name(factor: Factor) -> str:
    name = factor.column.name
    return f"{name}={factor.label}" if not factor.power else name if factor.power == 1 else f"{name}^{factor.power}"


def columns_in(terms: Any, schema: Schema, basis: Basis) -> list[str]:
    """The names of the features that these terms of the basis use."""
    factors = term_factors(schema, basis)
    return [schema.features[p].name for p in sorted({f.position for term in terms for f in factors[term]})]
