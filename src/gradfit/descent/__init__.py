"""Objectives, preconditioning, the one loop and its verdict."""
