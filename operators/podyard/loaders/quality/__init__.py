"""Profiles rows and runs data quality checks on them, in the same way for a load and for a stored table."""
