import inspect

from airflow.models import DagRun

FLAG = "from airflow import settings; print(settings.task_instance_mutation_hook.is_noop)"
WITHOUT_THE_PATCH = "from podyard.compat import mutation_hook_flag as m; m.install = lambda: None\n"


def test_airflow_skips_the_hook_by_this_flag():
    assert 'getattr(task_instance_mutation_hook, "is_noop"' in inspect.getsource(DagRun.verify_integrity)


def test_airflow_would_leave_the_flag_set_for_a_hook_from_an_entry_point(run_python):
    assert [run_python(WITHOUT_THE_PATCH + FLAG), run_python(FLAG)] == ["True", "False"]
