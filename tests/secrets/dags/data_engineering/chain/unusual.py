"""Tasks that log, return or raise something unusual."""

from airflow.sdk import DAG, task

from podyard.secrets.masking import mask


def secret_fields():
    mask("k9", "hidden-word")
    return {"short": "pin k9", "hidden-word": 1, "deep": [[[[[[[{"k9": "hidden-word"}]]]]]]]}


with DAG("unusual", user_defined_macros={"secret_fields": secret_fields}, render_template_as_native_obj=True):

    @task
    def renders_secrets(fields):
        assert fields["short"] == "pin k9"

    renders_secrets("{{ secret_fields() }}")

    @task
    def returns_too_much():
        return "x " * (33 << 20)

    @task
    def prints_too_much():
        mask("hidden-word")
        print("hidden-word " * 400_000)

    @task
    def prints_at_its_end():
        from airflow.sdk.execution_time import supervisor

        print("".join(f"line {number}\n" for number in range(3000)), end="")
        return supervisor.make_buffered_socket_reader.__name__

    returns_too_much(), prints_too_much(), prints_at_its_end()

    @task
    def raises_surrogate():
        raise ValueError("bad name \udcff.csv") from OSError("cause \ud800")

    raises_surrogate()
