apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: podyard
  namespace: argocd
spec:
  # It must allow the teams' namespaces, and cluster-wide objects.
  project: default
  source:
    repoURL: https://git.example.com/platform/podyard.git
    targetRevision: main
    path: charts/podyard
    helm:
      releaseName: podyard
      valueFiles: [examples/production.yaml]
  destination:
    server: https://kubernetes.default.svc
    namespace: podyard
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [ServerSideApply=true, CreateNamespace=true]
