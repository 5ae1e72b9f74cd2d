# Adds tls-render to argocd-repo-server. List it under `components` where you install Argo CD,
# and point the image tls-render at your build of the Dockerfile.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: repo-server.yaml
    target: {kind: Deployment, name: argocd-repo-server}
