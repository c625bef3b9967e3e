"""Assets that more than one team names. An asset is its name, so it is spelled once."""

from airflow.sdk import Asset

ORDERS = Asset("warehouse/orders")
