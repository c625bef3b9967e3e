"""Stores and serves the monitoring record of each try."""
