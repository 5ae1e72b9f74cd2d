apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: tls-render
spec:
  # No version: it would become part of the name that Applications use.
  discover:
    # A match outranks Argo CD's own kustomize and Helm, so only the app's own folder counts.
    fileName: ./tls-render.yaml
  generate:
    command: [tls-render, argocd, generate]
  parameters:
    # None announces a value: a parameter beats tls-render.yaml, and an empty one leaves it be.
    static:
      - name: namespace
        title: Namespace
        tooltip: For resources that name none. If empty, spec.namespace, else the destination's.
      - name: platform
        title: Platform
        tooltip: One of auto, kubernetes, openshift. If empty, spec.platform, else auto.
      - name: issuer
        title: Issuer
        tooltip: >-
          One of local, openshift, cert-manager. If empty, spec.issuer.type, else openshift on
          OpenShift and local elsewhere.
      - name: ingressDomain
        title: Ingress domain
        tooltip: The domain of Routes and Ingresses. If empty, spec.ingressDomain.
      - name: trustDomain
        title: Trust domain
        tooltip: Another one gives other keys. If empty, spec.issuer.trustDomain, else default.
