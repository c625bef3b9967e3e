"""Parses files into tables of untyped cells. Each format has a module, which is imported on first use."""
