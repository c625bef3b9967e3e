import re
from pathlib import Path

import pytest
from airflow.sdk import DAG

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
SNIPPETS = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)


@pytest.mark.parametrize("snippet", SNIPPETS, ids=range(len(SNIPPETS)))
def test_each_snippet_makes_its_tasks(snippet):
    with DAG("manual") as dag:
        exec(snippet)
    assert {task.task_id.split(".")[0] for task in dag.tasks} == set(re.findall(r'task_id="(\w+)"', snippet))
