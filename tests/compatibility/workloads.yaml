# With the release's own overlays/base, these reach every template. Use only released fields here.
apiVersion: feast.dev/v1
kind: FeatureStore
metadata: {name: scaled}
spec:
  feastProjectDir: {init: {}}
  cronJob: {}
  feastProject: scaled
  authz:
    kubernetes: {roles: [reader]}
  batchEngine: {configMapRef: {name: engine}}
  materialization: {onlineWriteBatchSize: 500}
  services:
    ui: {}
    scaling:
      autoscaling: {maxReplicas: 3}
    podDisruptionBudgets: {maxUnavailable: 1}
    registry:
      remote: {feastRef: {name: example}}
    onlineStore:
      server: {metrics: true}
      persistence:
        store: {type: postgres, secretRef: {name: database}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: engine}
data:
  config: "{type: spark_application, image: registry.example/spark}"
---
apiVersion: feast.dev/v1alpha1
kind: FeatureStore
metadata: {name: flat}
spec:
  feastProject: flat
  services:
    onlineStore:
      image: registry.example/feast
      persistence:
        file: {path: online.db, pvc: {create: {}, mountPath: /online}}
---
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: train}
spec:
  entrypoint: python train.py
  rayClusterSpec:
    rayVersion: 2.61.0
    headGroupSpec:
      template:
        spec:
          containers: [{name: head, image: "rayproject/ray:2.61.0"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: notebook
  annotations:
    tls-render.dev/feast-client: example
    tls-render.dev/ray-client: training
    tls-render.dev/trust: "true"
spec:
  containers: [{name: main, image: registry.example/notebook}]
---
apiVersion: v1
kind: Service
metadata:
  name: hooks
  annotations: {tls-render.dev/serving-cert: hooks-tls}
spec:
  selector: {app: hooks}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hooks
  annotations: {tls-render.dev/watch-namespaces: team}
spec:
  selector:
    matchLabels: {app: hooks}
  template:
    metadata:
      labels: {app: hooks}
    spec:
      containers:
      - name: manager
        image: registry.example/operator
        volumeMounts: [{name: tls, mountPath: /tls}]
      volumes: [{name: tls, secret: {secretName: hooks-tls}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: hooks
  annotations: {tls-render.dev/inject-ca: "true"}
webhooks:
- name: hooks.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    service: {name: hooks, namespace: ml}
