apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: self
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: hooks
spec:
  secretName: hooks-tls
  dnsNames: [hooks.ml.svc, hooks.ml.svc.cluster.local]
  issuerRef: {name: self}
  privateKey: {algorithm: RSA}
---
apiVersion: v1
kind: Service
metadata:
  name: hooks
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
kind: MutatingWebhookConfiguration
metadata:
  name: hooks
  annotations:
    cert-manager.io/inject-ca-from: "ml/hooks"
webhooks:
- name: hooks.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    service: {name: hooks, namespace: ml}
