apiVersion: v1
kind: Pod
metadata:
  name: cart
  annotations: {tls-render.dev/calls: "ml/ranker-serve-svc, ml/feast-demo-online"}
spec:
  containers:
  - name: main
    image: registry.example.com/cart
    env:
    - {name: JAVA_TOOL_OPTIONS, value: -Xmx1g}
    - {name: RANKER, value: "https://ranker-serve-svc.ml.svc:8444"}
