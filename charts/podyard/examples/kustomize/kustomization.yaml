# kustomize build --enable-helm --load-restrictor LoadRestrictionsNone . | kubectl apply --server-side -f -
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

helmGlobals:
  chartHome: ../../..
helmCharts:
  - name: podyard
    releaseName: podyard
    # Not Kustomize's own `namespace`, which would also move the teams' objects.
    namespace: podyard
    valuesFile: ../production.yaml

# For objects. Change pods with the chart's `patches`: those also reach task pods, and rename the setup Job.
patches:
  - target: {kind: PersistentVolumeClaim}
    patch: |
      - {op: add, path: /metadata/labels/snapshots, value: daily}
