"""Saved models: versioned JSON that holds no row and runs no code. docs/model-format.md describes it."""

import base64
import json
import math
import os
import zlib
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from gradfit.data.output import replacing
from gradfit.data.schema import Column, Schema
from gradfit.errors import GradfitError, ModelFileError, printable
from gradfit.maths.basis import Basis
from gradfit.maths.terms import polynomial_terms
from gradfit.maths.types import Array
from gradfit.model.model import Model
from gradfit.model.options import FitOptions
from gradfit.model.outcome import DegreeScore, Outcome
from gradfit.model.result import Fit
from gradfit.model.summary import plain_json
from gradfit.model.terms import kept_terms
from gradfit.model.uncertainty import Later, Uncertainty

FORMAT, VERSION = "gradfit model", 1


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    model, basis, schema = fit.model, fit.model.basis, fit.schema
    content = plain_json({
        "terms": fit.terms,
        "theta": fit.theta,
        "target": _fields_of(schema.target),
        "features": [_fields_of(column) for column in schema.features],
        "weights": schema.weights,
        "named": schema.named,
        "reading": schema.reading,
        "basis": {
            "degree": basis.terms.degree,
            "two_valued": basis.terms.two_valued,
            "chebyshev": basis.chebyshev,
            "center": basis.center,
            "scale": basis.scale,
        },
        "model": {
            "coefficients": model.coefficients,
            "low": model.low,
            "high": model.high,
            "residual_std": model.uncertainty.residual_std,
            "degrees_of_freedom": model.uncertainty.degrees_of_freedom,
            "why_no_uncertainty": model.uncertainty.why_no_parts,
            "uncertainty": _packed(model.uncertainty.parts),
        },
        "outcome": asdict(fit.outcome) | {"rank": fit.rank},
        "options": _fields_of(fit.options),
    })  # fmt: skip
    try:
        document = {"format": FORMAT, "version": VERSION, "checksum": _checksum(content), **content}
    except TypeError as error:
        raise GradfitError(f"A saved model's labels must be text, numbers or booleans: {error}.") from None
    lines = (f" {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in document.items())
    with replacing(path) as scratch:
        scratch.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8", "backslashreplace")


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a model that `Fit.save` or `gradfit fit --save` wrote."""
    name = printable(path)
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise ModelFileError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    except ValueError, RecursionError:
        raise ModelFileError(f"{name} is damaged, or not a gradfit model: it is not JSON. Save it again.") from None
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise ModelFileError(f"{name} is not a gradfit model. Make one with --save or Fit.save.")
    version, checksum = document.pop("version", None), document.pop("checksum", None)
    if isinstance(version, int) and version > VERSION:
        raise ModelFileError(
            f"{name} has format version {version}, from a newer gradfit; this one reads up to {VERSION}. Upgrade it."
        )
    try:
        if version != VERSION or checksum != _checksum(document):
            raise ValueError("its version or checksum is wrong")
        return _fit_from(document)
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise ModelFileError(f"{name} is damaged ({printable(error)}). Fit and save it again.") from None


def _fields_of(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _checksum(content: dict[str, Any]) -> str:
    """Of the values, so that reformatting the file does no harm but a changed digit is caught."""
    return f"{zlib.crc32(json.dumps(content, sort_keys=True, separators=(',', ':')).encode()):08x}"


def _fit_from(document: dict[str, Any]) -> Fit:
    target, *features = (
        Column(c["name"], c["kind"], tuple(c["levels"]), tuple(c["labels"]))
        for c in [document["target"], *document["features"]]
    )
    schema = Schema(tuple(features), target, document["weights"], document["named"], document["reading"])
    saved, n_columns = document["basis"], len(schema.positions("number", "date"))
    if len(saved["two_valued"]) != n_columns:
        raise ValueError("its basis does not match its columns")
    basis = Basis(
        polynomial_terms(tuple(saved["two_valued"]), saved["degree"]),
        _array(saved["center"], n_columns + 1),
        _array(saved["scale"], n_columns + 1),
        saved["chebyshev"],
        tuple(column.levels for column in features if column.kind == "category"),
        len(schema.positions("sparse")),
    )
    options, saved = FitOptions(**document["options"]), document["model"]
    coefficients, parts = _array(saved["coefficients"], -1, basis.size), saved["uncertainty"]
    uncertainty = Uncertainty(
        document["outcome"].pop("rank"),
        None if parts is None else _unpacked(parts).reshape(-1, *coefficients.shape),
        _nan_for_null(saved["residual_std"]),
        saved["degrees_of_freedom"],
        saved["why_no_uncertainty"],
    )
    model = Model(
        schema,
        basis,
        kept_terms(schema, basis, options.fit_intercept),
        coefficients,
        _array(saved["low"], n_columns + 1),
        _array(saved["high"], n_columns + 1),
        Later(lambda: uncertainty),
    )
    facts: dict[str, Any] = {
        name: tuple(v) if isinstance(v, list) else _nan_for_null(v) for name, v in document["outcome"].items()
    }
    facts["degree_scores"] = tuple(
        DegreeScore(**{k: _nan_for_null(v) for k, v in s.items()}) for s in facts["degree_scores"]
    )
    return Fit(model, np.array(document["theta"], np.float64), Outcome(**facts), options)


def _array(values: Any, *shape: int) -> Array:
    return np.array(values, np.float64).reshape(shape)


def _packed(values: Array | None) -> str | None:
    """For the one array that grows with the square of the terms: decimal digits would take ten times as long."""
    return None if values is None else base64.b64encode(values.astype("<f8").tobytes()).decode()


def _unpacked(text: str) -> Array:
    return np.frombuffer(base64.b64decode(text), "<f8").astype(np.float64)


def _nan_for_null(value: Any) -> Any:
    return math.nan if value is None else value
