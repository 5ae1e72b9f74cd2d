apiVersion: config.kubernetes.io/v1
kind: ResourceList
functionConfig:
  apiVersion: tls-render.dev/v1alpha1
  kind: TLSCheck
  metadata:
    name: demo
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: hooks
    namespace: ml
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
