from podyard.compat.default_pools import default_pool_of


def test_airflow_gives_a_teams_tasks_the_pool_that_the_setup_job_created(connection):
    used = connection.execute("SELECT DISTINCT pool, team_name FROM task_instance LEFT JOIN slot_pool USING (pool)")
    assert used.fetchall() == [(default_pool_of("sales"), "sales")]
