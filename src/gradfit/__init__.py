"""Regression by gradient descent that needs no learning rate and lands on the exact answer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gradfit.errors import (
    ConvergenceWarning,
    DependentColumnsWarning,
    DivergedError,
    GradfitError,
    GradfitWarning,
    SeparationWarning,
)

if TYPE_CHECKING:
    from gradfit import plot
    from gradfit.estimators import GDClassifier, GDRegressor
    from gradfit.model.fitting import fit
    from gradfit.model.result import Fit
    from gradfit.model.storage import load
    from gradfit.model.textbook import cost, gradient, standardize
    from gradfit.pictures.report import report

__version__ = "0.1.0"

__all__ = [
    "ConvergenceWarning",
    "DependentColumnsWarning",
    "DivergedError",
    "Fit",
    "GDClassifier",
    "GDRegressor",
    "GradfitError",
    "GradfitWarning",
    "SeparationWarning",
    "cost",
    "fit",
    "gradient",
    "load",
    "plot",
    "report",
    "standardize",
]

# Imported on first use, so that `gradfit --help` and small jobs load only what they need.
_HOMES = {
    "Fit": "model.result",
    "GDClassifier": "estimators",
    "GDRegressor": "estimators",
    "cost": "model.textbook",
    "fit": "model.fitting",
    "gradient": "model.textbook",
    "load": "model.storage",
    "report": "pictures.report",
    "standardize": "model.textbook",
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("gradfit.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'gradfit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"gradfit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
