apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: hub
spec:
  feastProject: demo
  authz: {noAuth: true}
  services:
    registry: {local: {server: {}}}
    onlineStore: {disabled: true}
---
apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: spoke
  namespace: team
spec:
  feastProject: demo
  authz: {noAuth: true}
  services:
    registry: {remote: {feastRef: {name: hub, namespace: ml}}}
---
apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: apart
spec:
  feastProject: demo
  services:
    registry: {remote: {feastRef: {name: elsewhere}}}
---
apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: plain
spec:
  feastProject: demo
  services:
    registry: {remote: {hostname: registry.example}}
