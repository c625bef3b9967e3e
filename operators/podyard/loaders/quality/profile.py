"""Profiles columns: counts rows and nulls exactly, and estimates percentiles and outliers from a sample."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from podyard.loaders.columns.types import is_number
from podyard.loaders.destinations.evolution import type_name

PERCENTILES = (1, 5, 25, 50, 75, 95, 99)
SAMPLE_ROWS = 10_000
SAMPLE_CELLS = 200_000
MIN_SAMPLE_ROWS = 1000


class Profiler:
    def __init__(self, schema: pa.Schema) -> None:
        self.rows = 0
        self.nulls = dict.fromkeys(schema.names, 0)
        self._schema = schema
        self._numeric_columns = [column.name for column in schema if is_number(column.type)]
        self._sample_size = max(MIN_SAMPLE_ROWS, min(SAMPLE_ROWS, SAMPLE_CELLS // max(len(self._numeric_columns), 1)))
        self._sample: pa.Table | None = None
        self._priorities = pa.array([], pa.float64())

    def count(self, table: pa.Table) -> None:
        self.rows += table.num_rows
        for name in self.nulls:
            self.nulls[name] += table[name].null_count

    def sample(self, table: pa.Table) -> None:
        """Gives each row a random priority, and keeps the rows below a threshold that falls as more rows are counted.

        Every row thus has the same chance, and a periodic pattern in the data cannot bias the sample.
        """
        if not self._numeric_columns or not table.num_rows:
            return
        threshold = pa.scalar(self._sample_size / self.rows, pa.float64())
        priorities = pc.random(table.num_rows, initializer=self.rows)
        chosen = pc.less(priorities, threshold)
        sample, priorities = table.select(self._numeric_columns).filter(chosen), priorities.filter(chosen)
        if self._sample is not None:
            kept = pc.less(self._priorities, threshold)
            sample = pa.concat_tables([self._sample.filter(kept), sample])
            priorities = pa.concat_arrays([self._priorities.filter(kept), priorities])
        self._sample, self._priorities = sample.combine_chunks(), priorities

    def profile(self) -> dict[str, Any]:
        sampled = len(self._priorities) if self._numeric_columns and self.rows > self._sample_size else None
        return {"rows": self.rows, "sampled_rows": sampled, "columns": [self._column(each) for each in self._schema]}

    def _column(self, column: pa.Field) -> dict[str, Any]:
        nulls = self.nulls[column.name]
        stats = {"name": column.name, "type": _type_of(column), "nulls": nulls, "null_share": self._share(nulls)}
        if self._sample is None or not is_number(column.type):
            return stats
        values = self._sample[column.name].cast(pa.float64(), safe=False)
        finite = values.filter(pc.is_finite(values))
        if not len(finite):
            return stats
        found = pc.quantile(finite, [percent / 100 for percent in PERCENTILES]).to_pylist()
        # Rounding to 14 digits hides the error of the cast from decimal to float.
        percentiles = {f"p{percent}": float(f"{value:.14g}") for percent, value in zip(PERCENTILES, found, strict=True)}
        low, high = found[PERCENTILES.index(25)], found[PERCENTILES.index(75)]
        margin = 1.5 * (high - low)
        fences = pa.array([low - margin, high + margin], pa.float64())
        inside = pc.sum(pc.and_(pc.greater_equal(finite, fences[0]), pc.less_equal(finite, fences[1]))).as_py()
        outliers = round((self.rows - nulls) * (1 - inside / (len(values) - values.null_count)))
        return stats | {"outliers": outliers, "outlier_share": self._share(outliers), "percentiles": percentiles}

    def _share(self, count: int) -> float:
        return float(f"{count / max(self.rows, 1):.6g}")


def _type_of(column: pa.Field) -> str:
    # The scale of an unbounded decimal is left out, because it follows each day's values and is no schema change.
    if pa.types.is_decimal(column.type) and column.type.precision >= 38:
        return "decimal"
    return bytes((column.metadata or {}).get(b"stored_as", b"")).decode() or type_name(column.type)
