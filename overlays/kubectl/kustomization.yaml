# For kubectl, which has no --enable-exec. It needs no guard: a missing plugin is an error.
#   tls-render install-plugin
#   kubectl kustomize --enable-alpha-plugins overlays/kubectl
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ml-dev
resources:
  - ../base
transformers:
  - tls-render.yaml
