"""Finds the tables that a SQL script reads and writes."""

import logging
from contextlib import suppress

import sqlglot
from sqlglot import exp

MAX_CHARACTERS = 200_000
# A task does not say which database its connection leads to, so the first dialect that fits is taken.
_DIALECTS = ("postgres", "bigquery", "snowflake", "mysql", "tsql")
_WRITERS = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Create, exp.Drop, exp.Alter, exp.Into)

# sqlglot would otherwise warn in the task's log about each statement that it does not know.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


def tables_in(sql: str) -> tuple[list[str], list[str]]:
    reads: set[str] = set()
    writes: set[str] = set()
    for statement in _statements(sql):
        if isinstance(statement, exp.Create | exp.Drop) and statement.kind not in ("TABLE", "VIEW"):
            continue
        named_queries = {cte.alias.lower() for cte in statement.find_all(exp.CTE)}
        for table in statement.find_all(exp.Table):
            name = ".".join(part.name for part in table.parts)
            if table.name and _is_written(table):
                writes.add(name)
            elif table.name and (name.lower() not in named_queries or _is_shadowed(table)):
                reads.add(name)
    return sorted(reads), sorted(writes)


def _statements(sql: str) -> list[exp.Expr]:
    if len(sql) > MAX_CHARACTERS:
        raise ValueError(f"SQL is read up to {MAX_CHARACTERS:,} characters")
    parses = []
    for dialect in _DIALECTS:
        with suppress(sqlglot.errors.SqlglotError):
            # A statement that the dialect does not know becomes an opaque Command.
            statements = [statement for statement in sqlglot.parse(sql, read=dialect) if statement]
            parses.append([statement for statement in statements if not isinstance(statement, exp.Command)])
            if len(parses[-1]) == len(statements):
                break
    if not parses:
        raise ValueError(f"the SQL is in none of the dialects {', '.join(_DIALECTS)}")
    return max(parses, key=len)


def _is_written(table: exp.Table) -> bool:
    target = table.parent if isinstance(table.parent, exp.Schema) else table
    if isinstance(target.parent, exp.Copy):
        return target.arg_key == "this" and bool(target.parent.args.get("kind"))
    is_target = isinstance(target.parent, _WRITERS) and target.arg_key in ("this", "tables")
    return is_target or isinstance(target.parent, exp.TruncateTable)


def _is_shadowed(table: exp.Table) -> bool:
    """Detects a real table with the name of its CTE, as in `WITH orders AS (SELECT * FROM orders)`."""
    query = table.find_ancestor(exp.CTE)
    recursive = query and query.parent and query.parent.args.get("recursive")
    return bool(query and query.alias.lower() == table.name.lower() and not recursive)
