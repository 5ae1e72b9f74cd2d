# Teaches kustomize where Ray and Feast specs name other objects, so that those names follow
# hash suffixes, namePrefix and nameSuffix. Only a generator needs it, or a base whose
# generated data an overlay changes. List it once, in any layer.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configurations:
  - feast.yaml
  - ray.yaml
