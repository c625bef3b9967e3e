"""Airflow reads a stored DAG's timetable back only if a plugin names its class."""

from airflow.plugins_manager import AirflowPlugin

from podyard.authoring.timetable import IntervalTimetable


class AuthoringPlugin(AirflowPlugin):
    name = "podyard_authoring"
    timetables = [IntervalTimetable]
