from podyard.compat.dag_processor import DagIdClaim
from podyard.policies.dag_ids import refusal
from podyard.projects.import_errors import locate


def test_a_refused_id_is_reported_at_its_own_dag_and_not_at_the_files_first(tmp_path):
    (tmp_path / "both.py").write_text('DAG(dag_id="first")\nDAG(dag_id="second")\n')
    error = refusal(DagIdClaim("second", "sales", "both.py", "sales", "other.py", holder_defines_it=True))
    assert locate(error, tmp_path, "both.py").line == 2
