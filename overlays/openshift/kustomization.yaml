# OpenShift with the Feast operator: service-ca signs the serving certificates, and the Ray
# dashboard gets a login. The seed derives only Ray's CA and the login's cookie secret.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ml-staging
resources:
  - ../base
transformers:
  - tls-render.yaml
  - guard.yaml
