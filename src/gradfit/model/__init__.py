"""Options, `fit`, and what a `Fit` can do: predict, explain, save."""
