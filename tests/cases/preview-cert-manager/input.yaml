apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: demo
spec:
  feastProject: demo
  services:
    registry: {local: {server: {}}}
    offlineStore: {server: {}}
    onlineStore: {server: {}}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: training
  annotations:
    tls-render.dev/feast-client: "demo"
spec:
  rayVersion: 2.61.0
  headGroupSpec:
    template:
      spec:
        containers: [{name: head, image: "rayproject/ray:2.61.0"}]
  workerGroupSpecs:
  - groupName: cpu
    template:
      spec:
        containers: [{name: worker, image: "rayproject/ray:2.61.0"}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notebook
  annotations:
    tls-render.dev/feast-client: "demo"
    tls-render.dev/ray-client: "training"
spec:
  selector:
    matchLabels: {app: notebook}
  template:
    metadata:
      labels: {app: notebook}
    spec:
      containers:
      - name: main
        image: registry.example/app
---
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
