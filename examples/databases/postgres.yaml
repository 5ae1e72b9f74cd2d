apiVersion: v1
kind: Service
metadata:
  name: postgres
  annotations: {tls-render.dev/serving-cert: postgres-tls}
spec:
  selector: {app: postgres}
  ports: [{name: postgres, port: 5432}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: postgres}
data:
  # No line admits a connection from the network without TLS.
  pg_hba.conf: |
    local all all trust
    hostssl all all all scram-sha-256
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres}
spec:
  serviceName: postgres
  selector:
    matchLabels: {app: postgres}
  template:
    metadata:
      labels: {app: postgres}
    spec:
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      containers:
      - name: postgres
        image: postgres:18
        args:
        - postgres
        - --ssl=on
        - --ssl_cert_file=/tls/tls.crt
        - --ssl_key_file=/tls/tls.key
        - --hba_file=/config/pg_hba.conf
        env:
        - {name: POSTGRES_USER, value: feast}
        - name: POSTGRES_PASSWORD
          valueFrom: {secretKeyRef: {name: database-passwords, key: POSTGRES_PASSWORD}}
        ports: [{containerPort: 5432}]
        readinessProbe:
          exec: {command: [pg_isready, --host=localhost]}
          periodSeconds: 2
        # cert-manager renews with no restart, so have the server read its certificate again.
        livenessProbe:
          exec: {command: [pg_ctl, reload]}
          periodSeconds: 600
          timeoutSeconds: 10
        volumeMounts:
        - {name: data, mountPath: /var/lib/postgresql}
        - {name: config, mountPath: /config}
        - {name: tls, mountPath: /tls}
      volumes:
      - {name: config, configMap: {name: postgres}}
      # PostgreSQL refuses a key that others can read.
      - {name: tls, secret: {secretName: postgres-tls, defaultMode: 0640}}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: 10Gi}}
