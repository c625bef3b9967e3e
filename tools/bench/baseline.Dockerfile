# Stock Airflow: the same packages and bytecode as Podyard's image, with Podyard taken out and the DAGs baked in.
FROM {image}
USER 0
RUN rm -r /opt/venv/lib/python3*/site-packages/podyard* /opt/podyard/dags
COPY dags /opt/dags
USER 50000
