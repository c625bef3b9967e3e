"""The warehouse, through the calling team's own `warehouse` connection."""


def query(sql: str, *parameters: object) -> list[tuple]:
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    return PostgresHook("warehouse").get_records(sql, parameters)
