"""Stores and serves task logs."""
