"""Builds each commit of the DAG repository into one immutable archive for each team, so that no task needs git."""
