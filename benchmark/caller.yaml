apiVersion: apps/v1
kind: Deployment
metadata:
  name: NAME-caller
  namespace: ml
spec:
  selector:
    matchLabels: {app: NAME-caller}
  template:
    metadata:
      labels: {app: NAME-caller}
    spec:
      containers:
      - name: caller
        image: caller
        env:
        - {name: RAY_ADDRESS, value: "http://NAME-head-svc:8265"}
