"""Formulas on arrays: NumPy only, no input or output."""
