"""The numbers behind each view, and the figures, animation and report that draw them."""
