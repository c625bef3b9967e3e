from podyard.compat import migrations, queries
from podyard.metadata_db import has_table

REVISION_OF_AIRFLOW_3_3_2 = "d2f4e1b3c5a7"


def test_the_upgrade_creates_the_tables_of_airflow_and_of_fab(connection):
    assert has_table(connection, "task_instance") and has_table(connection, "ab_user")


def test_this_revision_and_that_of_the_last_release_are_known(connection):
    [current] = queries.schema_revisions(connection)
    assert [migrations.is_known(each) for each in (current, REVISION_OF_AIRFLOW_3_3_2, "newer")] == [True, True, False]


def test_only_this_revision_is_the_latest(connection):
    [current] = queries.schema_revisions(connection)
    assert [migrations.is_latest(each) for each in (current, REVISION_OF_AIRFLOW_3_3_2)] == [True, False]
