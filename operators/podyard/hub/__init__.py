"""The hub takes task logs and serves DAG archives.

Airflow gives log handlers and bundles no credential, so a caller shows its pod's service-account token instead.
Only the hub mounts the volume, so ReadWriteOnce is enough.
"""
