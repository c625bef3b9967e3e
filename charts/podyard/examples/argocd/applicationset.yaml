apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: podyard
  namespace: argocd
spec:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators:
    - list:
        # Two releases on one cluster need different names, as the teams' namespaces are named after them.
        elements:
          - {release: podyard-test, revision: main, values: test.yaml}
          - {release: podyard, revision: production, values: production.yaml}
  template:
    metadata:
      name: "{{ .release }}"
    spec:
      project: default
      source:
        repoURL: https://git.example.com/platform/podyard.git
        targetRevision: "{{ .revision }}"
        path: charts/podyard
        helm:
          releaseName: "{{ .release }}"
          valueFiles: [examples/production.yaml, "examples/{{ .values }}"]
      destination:
        server: https://kubernetes.default.svc
        namespace: "{{ .release }}"
      syncPolicy:
        automated: {prune: true, selfHeal: true}
        syncOptions: [ServerSideApply=true, CreateNamespace=true]
