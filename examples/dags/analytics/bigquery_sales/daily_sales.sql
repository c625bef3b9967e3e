SELECT shop, SUM(amount) AS amount
FROM `{{ project_id }}.{{ dataset }}.orders`
WHERE placed_at >= '{{ data_interval_start }}' AND placed_at < '{{ data_interval_end }}'
GROUP BY shop
