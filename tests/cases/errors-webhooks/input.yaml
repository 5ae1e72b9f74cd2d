apiVersion: v1
kind: Service
metadata:
  name: hooks
spec:
  selector: {app: hooks}
  ports: [{port: 443, targetPort: 9443}]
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
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: acme
spec: {acme: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: public
spec: {secretName: public, dnsNames: [example.com], issuerRef: {name: acme}}
