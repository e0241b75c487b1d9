"""Rows that stay on a Dask cluster."""
