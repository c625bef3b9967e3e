from tests.authoring.support import write
from tests.secrets.supervised import run_tasks, with_podyard

DAG = """
    from airflow.providers.standard.operators.python import PythonOperator
    from podyard.compat.template_hook import DagWithTemplateHook

    class Greeting(DagWithTemplateHook):
        def before_rendering(self, context):
            context["greeting"] = "hello"

    def check(text):
        assert text == "hello"

    with Greeting("hooked"):
        PythonOperator(task_id="render", python_callable=check, op_args=["{{ greeting }}"])
"""


def test_airflows_task_runner_calls_the_hook_before_it_renders(tmp_path):
    file = write(tmp_path / "dags/data_engineering/hooked", {"hooked.py": DAG}) / "hooked.py"
    outcome = run_tasks(tmp_path, file, "hooked", ["render"], with_podyard(), {})
    assert outcome.states == {"render": "success"}, outcome.logs
