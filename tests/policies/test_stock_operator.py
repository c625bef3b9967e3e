from airflow.providers.cncf.kubernetes.callbacks import KubernetesPodOperatorCallback
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import DAG

from podyard.operators import PodOperator
from podyard.operators.stock_operator import WatchInsteadOfSleeping
from podyard.policies import tasks


class Theirs(KubernetesPodOperatorCallback):
    pass


def test_a_stock_operator_gets_the_watching_callback_once_and_after_its_own():
    with DAG("stock") as dag:
        plain = KubernetesPodOperator(task_id="plain", image="x", callbacks=Theirs)
        mapped = KubernetesPodOperator.partial(task_id="mapped", callbacks=[Theirs]).expand(image=["x"])
        ours = PodOperator(task_id="ours", image="x")
    for task in dag.tasks * 2:
        tasks.apply(task)
    assert plain.callbacks == mapped.partial_kwargs["callbacks"] == [Theirs, WatchInsteadOfSleeping]
    assert ours.callbacks == []
