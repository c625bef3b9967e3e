from airflow.providers.standard.sensors.bash import BashSensor
from airflow.sdk import DAG, TaskGroup

from podyard.compat.operator_arguments import enclosing_default_args, get_argument, set_argument


def sensors(**arguments):
    with DAG("arguments"):
        plain = BashSensor(task_id="plain", bash_command="true", **arguments)
        return plain, BashSensor.partial(task_id="mapped", **arguments).expand(bash_command=["true"])


def test_a_default_is_told_apart_from_the_same_value_given_by_the_author():
    assert [get_argument(task, "mode") for task in sensors()] == [None, None]
    assert [get_argument(task, "mode") for task in sensors(mode="poke")] == ["poke", "poke"]


def test_an_argument_that_is_set_reaches_the_operator_that_runs():
    plain, mapped = sensors()
    for task in (plain, mapped):
        set_argument(task, "mode", "reschedule")
    assert plain.mode == mapped.unmap({"bash_command": "true"}).mode == "reschedule"


def test_default_args_are_listed_from_the_dag_to_the_innermost_group():
    with DAG("d", default_args={"a": 1}), TaskGroup("x", default_args={"b": 2}), TaskGroup("y", default_args={"b": 3}):
        assert [level for level in enclosing_default_args() if level] == [{"a": 1}, {"b": 2}, {"b": 3}]
    assert enclosing_default_args() == []
