# An Application for each app. The folder apps/fraud/dev is synced to the namespace fraud-dev.
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: ml
  namespace: argocd
spec:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators:
    - git:
        repoURL: https://git.example.com/ml/deploy.git
        revision: main
        files:
          - path: apps/*/*/tls-render.yaml
  # A folder that is moved or removed must not take a store's data with it.
  syncPolicy:
    preserveResourcesOnDeletion: true
  template:
    metadata:
      name: "{{ index .path.segments 1 }}-{{ .path.basename }}"
    spec:
      project: ml # apps that call each other need one seed, and so one project
      source:
        repoURL: https://git.example.com/ml/deploy.git
        targetRevision: main
        path: "{{ .path.path }}"
        plugin:
          name: tls-render
      destination:
        server: https://kubernetes.default.svc
        namespace: "{{ index .path.segments 1 }}-{{ .path.basename }}"
      # Certificates renew by being rendered again, so syncs must go on with no new commit.
      syncPolicy:
        automated:
          prune: true
          selfHeal: true
        retry:
          limit: -1
          refresh: true
          backoff: {duration: 5s, factor: 2, maxDuration: 10m}
        syncOptions:
          - CreateNamespace=true
      ignoreDifferences:
        - group: ray.io
          kind: RayCluster
          jqPathExpressions:
            - .spec.workerGroupSpecs[]?.replicas
            - .spec.workerGroupSpecs[]?.scaleStrategy
