apiVersion: v2
name: podyard
description: Apache Airflow 3 on Kubernetes for several data teams
type: application
version: 0.2.0
appVersion: 3.4.1
# ValidatingAdmissionPolicy is stable from 1.30. `-0` admits the suffixes of managed clusters, as in v1.33.5-eks-113cf36.
kubeVersion: ">=1.30.0-0"
