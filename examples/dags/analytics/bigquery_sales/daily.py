"""BigQuery jobs that name no project and no identity: both come from `config.yml`.

This needs apache-airflow-providers-google in the Airflow image.
"""

from airflow.providers.google.cloud.operators.bigquery import BigQueryInsertJobOperator

from podyard import PipelineContext, make_pipeline


def pipeline(context: PipelineContext) -> None:
    table = {"projectId": context.project_id, "datasetId": "{{ dataset }}", "tableId": "sales_{{ ds_nodash }}"}
    query = {"query": "{% include 'daily_sales.sql' %}", "useLegacySql": False}
    summarise = BigQueryInsertJobOperator(
        task_id="summarise",
        configuration={"query": query | {"destinationTable": table, "writeDisposition": "WRITE_TRUNCATE"}},
    )
    export = BigQueryInsertJobOperator(
        task_id="export",
        configuration={"extract": {"sourceTable": table, "destinationUri": "gs://{{ project_id }}/{{ ds }}.csv"}},
        impersonation_chain=f"exporter@{context.project_id}.iam.gserviceaccount.com",
    )
    summarise >> export


make_pipeline(pipeline, schedule="@daily", default_args={"dataset": "sales", "location": "EU"}, doc_md=__doc__)
