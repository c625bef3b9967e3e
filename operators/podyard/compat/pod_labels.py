"""Makes a valid label value from every id that Airflow accepts.

Relies on the Kubernetes provider looking up `make_safe_label_value` in `pod_generator` at each use. For an id with no
ASCII letter or digit, that function returns a hash after a dash, which Kubernetes refuses. The pod hook cannot mend
that, because the provider also builds label selectors with it.
"""

from airflow.providers.cncf.kubernetes import pod_generator

_stock_label_value = pod_generator.make_safe_label_value


def label_value(string: str) -> str:
    value = _stock_label_value(string)
    return f"id{value}" if value.startswith("-") else value


def install() -> None:
    pod_generator.make_safe_label_value = label_value
