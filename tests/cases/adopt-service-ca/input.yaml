apiVersion: v1
kind: Service
metadata:
  name: hooks
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: "hooks-tls"
spec:
  selector: {app: hooks}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: hooks
  annotations:
    service.beta.openshift.io/inject-cabundle: "true"
webhooks:
- name: hooks.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    service: {name: hooks, namespace: ml}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ca
  annotations:
    service.beta.openshift.io/inject-cabundle: "true"
