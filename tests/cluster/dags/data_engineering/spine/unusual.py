"""Tasks on the runner that print, raise or render something unusual."""

from airflow.sdk import DAG, task

from podyard.secrets.masking import mask


def secret_fields():
    mask("k9", "hidden-word")
    return {"short": "pin k9", "hidden-word": 1}


with DAG(
    "spine_unusual",
    default_args={"queue": "runner"},
    user_defined_macros={"secret_fields": secret_fields},
    render_template_as_native_obj=True,
):

    @task
    def prints_50_mb():
        from airflow.sdk.execution_time import supervisor

        print("x " * 24_999_999 + "xx")
        print("the next line")
        return supervisor.make_buffered_socket_reader.__name__

    @task
    def raises_surrogate():
        raise ValueError("bad name \udcff.csv")

    @task
    def renders_secrets(fields):
        assert fields["short"] == "pin k9"

    prints_50_mb(), raises_surrogate(), renders_secrets("{{ secret_fields() }}")
