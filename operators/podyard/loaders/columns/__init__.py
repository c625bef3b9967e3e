"""Infers the narrowest type for each column that loses nothing, and converts the cells to it exactly."""
