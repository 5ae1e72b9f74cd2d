# The specs, with no TLS yet. An overlay renders them, once their names are final.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - featurestore.yaml
  - raycluster.yaml
