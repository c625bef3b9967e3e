"""The Parquet and PostgreSQL destinations. Each commits the rows together with the load record."""
