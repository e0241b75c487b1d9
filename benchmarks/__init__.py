"""gradfit and its peers, side by side on the same simulated data. Run `python -m benchmarks`."""
