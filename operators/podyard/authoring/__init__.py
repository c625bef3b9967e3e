"""What a DAG author uses: `make_pipeline`, `vars_from`, and the commands that try a `dags/` folder."""
