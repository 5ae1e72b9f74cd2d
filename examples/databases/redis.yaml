apiVersion: v1
kind: Service
metadata:
  name: redis
  annotations: {tls-render.dev/serving-cert: redis-tls}
spec:
  selector: {app: redis}
  ports: [{name: redis, port: 6379}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis}
spec:
  serviceName: redis
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
    spec:
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      containers:
      - name: redis
        image: redis:8
        args:
        - redis-server
        - --port 0 # no plaintext port
        - --tls-port 6379
        - --tls-cert-file /tls/tls.crt
        - --tls-key-file /tls/tls.key
        - --tls-auth-clients no
        - --unixsocket /tmp/redis.sock
        - --appendonly yes
        - --requirepass
        - $(REDISCLI_AUTH)
        env:
        - name: REDISCLI_AUTH
          valueFrom: {secretKeyRef: {name: database-passwords, key: REDIS_PASSWORD}}
        ports: [{containerPort: 6379}]
        readinessProbe:
          exec: {command: [redis-cli, -e, -s, /tmp/redis.sock, ping]}
          periodSeconds: 2
        # cert-manager renews with no restart, so have the server read its certificate again.
        livenessProbe:
          exec: {command: [redis-cli, -s, /tmp/redis.sock, config, set, tls-cert-file, /tls/tls.crt]}
          periodSeconds: 600
          timeoutSeconds: 10
        volumeMounts:
        - {name: data, mountPath: /data}
        - {name: tls, mountPath: /tls}
      volumes:
      - {name: tls, secret: {secretName: redis-tls, defaultMode: 0640}}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: 10Gi}}
