"""The hub is a server that stores task logs, DAG archives and monitoring records on one ReadWriteOnce volume."""
