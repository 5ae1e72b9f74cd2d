apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: ml-dev
  namespace: argocd
spec:
  project: ml # renders with the key `ml` of the Secret tls-render-seeds
  source:
    repoURL: https://git.example.com/ml/deploy.git
    targetRevision: main
    path: overlays/dev
    # Named, so that a missing sidecar is an error and never a sync without TLS.
    plugin:
      name: tls-render
  destination:
    server: https://kubernetes.default.svc
    namespace: ml-dev
  syncPolicy:
    # Certificates renew by being rendered again, so something must sync with no new commit.
    automated:
      prune: true
      selfHeal: true
    # Once a sync has used up its retries, Argo CD never syncs that commit again, so nothing renews.
    retry:
      limit: -1
      refresh: true # each retry takes the newest commit; needs Argo CD 3.2
      backoff: {duration: 5s, factor: 2, maxDuration: 10m}
    # Not RespectIgnoreDifferences: it would keep all of workerGroupSpecs as it is in the cluster.
    syncOptions:
      - CreateNamespace=true
  ignoreDifferences:
    # Ray's autoscaler writes these.
    - group: ray.io
      kind: RayCluster
      jqPathExpressions:
        - .spec.workerGroupSpecs[]?.replicas
        - .spec.workerGroupSpecs[]?.scaleStrategy
