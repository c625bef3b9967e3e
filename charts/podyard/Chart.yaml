apiVersion: v2
name: podyard
description: Apache Airflow 3 on Kubernetes for several data teams
type: application
version: 0.2.0
appVersion: 3.4.1
