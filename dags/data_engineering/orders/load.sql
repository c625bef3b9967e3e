{% include 'table.sql' %}

-- Replace the interval, so that a rerun doubles nothing.
DELETE FROM {{ table }} WHERE placed_at >= '{{ data_interval_start }}' AND placed_at < '{{ data_interval_end }}';

-- Made-up orders: one an hour in each shop.
INSERT INTO {{ table }}
SELECT hour, shop, amount
FROM generate_series(timestamptz '{{ data_interval_start }}', '{{ data_interval_end }}', '1 hour') AS hour,
     (VALUES ('bergen', 10), ('oslo', 30)) AS shops (shop, amount)
WHERE hour < '{{ data_interval_end }}';
