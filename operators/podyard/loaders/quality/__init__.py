"""The profile of a stream of rows, and the checks declared on it: the same for a load and for a stored table."""
