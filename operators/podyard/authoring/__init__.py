"""The API for DAG files: `make_pipeline`, `vars_from`, and the timetable that gives each run its data interval."""
