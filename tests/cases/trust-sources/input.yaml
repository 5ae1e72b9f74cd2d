apiVersion: v1
kind: ConfigMap
metadata:
  name: partner
data:
  ca.crt: |
    -----BEGIN CERTIFICATE-----
    MIIBVzCB/6ADAgECAgEBMAoGCCqGSM49BAMCMBwxGjAYBgNVBAMMEUV4YW1wbGUg
    Q29ycCBSb290MB4XDTI1MDEwMTAwMDAwMFoXDTM1MDEwMTAwMDAwMFowHDEaMBgG
    A1UEAwwRRXhhbXBsZSBDb3JwIFJvb3QwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNC
    AARrF9Hy4SxCR/i85uVjpEDydwN9gS3rM6D0oTlF2JjClk/jQuL+Gn+bjufrSnwP
    nhYrzjNXazFezsu2QGg3v1H1ozIwMDAPBgNVHRMBAf8EBTADAQH/MB0GA1UdDgQW
    BBS0Z6OZnrXvpnHeADLwipyeXv2g4TAKBggqhkjOPQQDAgNHADBEAiBh0vRd1+vV
    WA43g1gFioTPYLHLjyfyVMBbeDjOHAQmIwIgZKbLSK+A1kqgdiE0VR32zdl9oKOw
    /2fFdM5z2kkpG8A=
    -----END CERTIFICATE-----
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fetch
  annotations:
    tls-render.dev/trust: "true"
spec:
  selector:
    matchLabels: {app: fetch}
  template:
    metadata:
      labels: {app: fetch}
    spec:
      containers:
      - name: main
        image: registry.example/app
---
apiVersion: batch/v1
kind: Job
metadata:
  name: load
  namespace: team
  annotations:
    tls-render.dev/trust: "true"
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: registry.example/app}]
---
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata:
  name: operator
  annotations:
    tls-render.dev/trust: "true"
spec:
  name: operator
  source: catalog
  sourceNamespace: olm
---
apiVersion: v1
kind: Pod
metadata:
  name: untouched
spec:
  containers: [{name: main, image: registry.example/app}]
