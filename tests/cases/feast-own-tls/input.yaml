apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: demo
spec:
  feastProject: demo
  authz: {noAuth: true}
  services:
    registry: {local: {server: {tls: {disable: true}}}}
    onlineStore:
      server:
        tls: {secretRef: {name: own}, secretKeyNames: {tlsCrt: cert.pem, tlsKey: key.pem}}
---
apiVersion: v1
kind: Secret
metadata:
  name: own
stringData:
  key.pem: placeholder
  cert.pem: |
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
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: team
  annotations:
    tls-render.dev/feast-client: "ml/demo"
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: registry.example/app}]
