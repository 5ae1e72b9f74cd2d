apiVersion: v1
kind: Service
metadata:
  name: hooks
  annotations:
    tls-render.dev/serving-cert: "hooks-tls"
spec:
  selector: {app: hooks}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hooks
  annotations:
    tls-render.dev/watch-namespaces: "team-b,team-a"
spec:
  selector:
    matchLabels: {app: hooks}
  template:
    metadata:
      labels: {app: hooks}
    spec:
      containers:
      - name: main
        image: registry.example/app
        args: [--tls-cert-file=/tls/tls.crt]
        volumeMounts: [{name: tls, mountPath: /tls}]
      volumes: [{name: tls, secret: {secretName: hooks-tls}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: hooks
  annotations:
    tls-render.dev/inject-ca: "true"
webhooks:
- name: hooks.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    service: {name: hooks, namespace: ml}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
  annotations:
    tls-render.dev/inject-ca: "true"
spec:
  group: example.com
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service: {name: hooks, namespace: ml}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.metrics.example.com
  annotations:
    tls-render.dev/inject-ca: "ml/hooks-tls"
spec:
  group: metrics.example.com
  version: v1
  service: {name: hooks, namespace: ml}
