"""Exact counts of rows and nulls, and percentiles and outliers from a sample."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from podyard.loaders.columns.types import is_number
from podyard.loaders.destinations.evolution import type_name

PERCENTILES = (1, 5, 25, 50, 75, 95, 99)
SAMPLE_ROWS = 10_000
SAMPLE_CELLS = 200_000
FEWEST_SAMPLE_ROWS = 1000


class Profiler:
    def __init__(self, schema: pa.Schema) -> None:
        self.rows = 0
        self.nulls = dict.fromkeys(schema.names, 0)
        self._schema = schema
        self._numbers = [column.name for column in schema if is_number(column.type)]
        self._size = max(FEWEST_SAMPLE_ROWS, min(SAMPLE_ROWS, SAMPLE_CELLS // max(len(self._numbers), 1)))
        self._sample: pa.Table | None = None
        self._lots = pa.array([], pa.float64())

    def count(self, table: pa.Table) -> None:
        self.rows += table.num_rows
        for name in self.nulls:
            self.nulls[name] += table[name].null_count

    def sample(self, table: pa.Table) -> None:
        """Each row draws a lot, and stays while that is below a bar which sinks as rows are counted.

        So every row has the same chance, wherever it lies, and no rhythm in the data can fall in step with the sample.
        """
        if not self._numbers or not table.num_rows:
            return
        bar = pa.scalar(self._size / self.rows, pa.float64())
        lots = pc.random(table.num_rows, initializer=self.rows)
        drawn = pc.less(lots, bar)
        sample, lots = table.select(self._numbers).filter(drawn), lots.filter(drawn)
        if self._sample is not None:
            stay = pc.less(self._lots, bar)
            sample = pa.concat_tables([self._sample.filter(stay), sample])
            lots = pa.concat_arrays([self._lots.filter(stay), lots])
        self._sample, self._lots = sample.combine_chunks(), lots

    def profile(self) -> dict[str, Any]:
        sampled = len(self._lots) if self._numbers and self.rows > self._size else None
        return {"rows": self.rows, "sampled_rows": sampled, "columns": [self._column(each) for each in self._schema]}

    def _column(self, column: pa.Field) -> dict[str, Any]:
        nulls = self.nulls[column.name]
        facts = {"name": column.name, "type": _type_of(column), "nulls": nulls, "null_share": self._share(nulls)}
        if self._sample is None or not is_number(column.type):
            return facts
        values = self._sample[column.name].cast(pa.float64(), safe=False)
        finite = values.filter(pc.is_finite(values))
        if not len(finite):
            return facts
        found = pc.quantile(finite, [percent / 100 for percent in PERCENTILES]).to_pylist()
        # Fewer digits than a float has, to hide the noise of the cast from a decimal.
        percentiles = {f"p{percent}": float(f"{value:.14g}") for percent, value in zip(PERCENTILES, found, strict=True)}
        low, high = found[PERCENTILES.index(25)], found[PERCENTILES.index(75)]
        reach = 1.5 * (high - low)
        fences = pa.array([low - reach, high + reach], pa.float64())
        inside = pc.sum(pc.and_(pc.greater_equal(finite, fences[0]), pc.less_equal(finite, fences[1]))).as_py()
        outliers = round((self.rows - nulls) * (1 - inside / (len(values) - values.null_count)))
        return facts | {"outliers": outliers, "outlier_share": self._share(outliers), "percentiles": percentiles}

    def _share(self, count: int) -> float:
        return float(f"{count / max(self.rows, 1):.6g}")


def _type_of(column: pa.Field) -> str:
    # The places of an unbounded decimal follow each day's values, and are no change of schema.
    if pa.types.is_decimal(column.type) and column.type.precision >= 38:
        return "decimal"
    return bytes((column.metadata or {}).get(b"stored_as", b"")).decode() or type_name(column.type)
