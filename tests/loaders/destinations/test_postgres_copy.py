"""The encoder, with PostgreSQL itself as the judge."""

from contextlib import closing
from datetime import UTC
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podyard.loaders.destinations.postgres_columns import sql_type
from podyard.loaders.destinations.postgres_session import Session
from podyard.loaders.destinations.spec import PostgresDestination

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"))
VALUES = {
    pa.string(): TEXT,
    pa.binary(): st.binary(),
    pa.bool_(): st.booleans(),
    pa.int16(): st.integers(-(2**15), 2**15 - 1),
    pa.int32(): st.integers(-(2**31), 2**31 - 1),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.float32(): st.floats(width=32, allow_nan=False),
    pa.float64(): st.floats(allow_nan=False),
    pa.date32(): st.dates(),
    pa.time64("us"): st.times(),
    pa.timestamp("us"): st.datetimes(),
    pa.timestamp("us", "UTC"): st.datetimes(timezones=st.just(UTC)),
}


@st.composite
def columns(draw):
    if kind := draw(st.none() | st.sampled_from(list(VALUES))):
        values = VALUES[kind]
    else:
        kind = pa.decimal128(38, draw(st.integers(0, 38)))
        limit = draw(st.sampled_from([1, 10**4, 10**15, 2**63, 10**38 - 1]))
        values = st.integers(-limit, limit).map(lambda number: Decimal(f"{number}e-{kind.scale}"))
    return pa.array(draw(st.lists(values | st.none() if draw(st.booleans()) else values, min_size=9, max_size=9)), kind)


@pytest.fixture(scope="module")
def session(postgres):
    with closing(Session(PostgresDestination(url=postgres.database(), table="t"))) as opened:
        yield opened


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(columns(), min_size=1, max_size=4), st.lists(TEXT, min_size=9, max_size=9), st.integers(0, 8))
def test_any_rows_come_back_as_they_were(session, arrays, sources, start):
    table = pa.table({f"c{number}": each for number, each in enumerate([*arrays, pa.array(sources)])}).slice(start)
    session.begin("READ COMMITTED")
    session.execute(f"CREATE TABLE t ({', '.join(f'{each.name} {sql_type(each.type)}' for each in table.schema)})")
    sent = table.set_column(len(arrays), "source", table.columns[-1].dictionary_encode())
    session.copy("t", ", ".join(table.column_names), [sent])
    assert list(session.stream("TABLE t", table.schema)) == [table]
    for field, value in zip(table.schema, session.rows("TABLE t")[0], strict=True):
        assert not isinstance(value, Decimal) or -value.as_tuple().exponent == field.type.scale
