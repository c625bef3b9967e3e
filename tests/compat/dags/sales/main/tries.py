"""DAGs that leave each kind of try in the database."""

from datetime import timedelta

from airflow.sdk import DAG, Asset, AssetAccessControl, task, task_group

from podyard.monitoring import identify_try


@task
def identify(ti=None):
    return identify_try(ti)


with DAG("plain", tags=["watched-by:risk"]):
    identify.override(outlets=[Asset("orders", access_control=AssetAccessControl(consumer_teams=["risk"]))])()

    @task(retries=1, retry_delay=timedelta(), email="sales@example.com", email_on_retry=False)
    def flaky(ti=None):
        if ti.try_number == 1:
            raise ValueError("The first try fails.")
        return identify_try(ti)

    @task
    def spread(number, ti=None):
        return identify_try(ti)

    flaky()
    spread.expand(number=[1, 2])

with DAG("looping"):

    @task_group
    def body():
        identify() >> spread.expand(number=[1, 2])

    body.loop(max_iterations=2)
