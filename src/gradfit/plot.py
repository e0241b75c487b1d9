"""Figures of a fit and of its descent.

Each takes a `Fit` and an optional `ax`, and returns the axes. `units` is "scaled" or "raw", by default
whichever the fit walked in. An `auto` fit arrives at once, so its descent is drawn as a replay of plain descent.
"""

from gradfit.pictures.animation import animate
from gradfit.pictures.figures import contour, cost_curve, data, degrees, fit, history, residuals, surface

__all__ = ["animate", "contour", "cost_curve", "data", "degrees", "fit", "history", "residuals", "surface"]
