"""Every use of Airflow's internals, with one module for each.

A module's docstring states what it relies on and why no public interface serves. Its test in tests/compat/ fails when
that part of Airflow changes. This file imports nothing, so a process loads only the modules that it needs.
"""
