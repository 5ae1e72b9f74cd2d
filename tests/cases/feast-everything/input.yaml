apiVersion: v1
kind: ConfigMap
metadata: {name: engine, namespace: ml}
data:
  spark: "{type: spark_application, image: spark.example/feast}"
---
apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: demo
  namespace: ml
  labels: {team: risk}
  annotations: {feast.dev/protected-project: "true", example.com/contact: risk}
spec:
  feastProject: demo
  feastProjectDir:
    git: {url: "https://git.example/features", ref: v2, featureRepoPath: repo}
  authz:
    kubernetes: {roles: [reader, writer]}
  batchEngine: {configMapRef: {name: engine}, configMapKey: spark}
  dataQualityMonitoring: {autoBaseline: false}
  materialization:
    onlineWriteBatchSize: 500
    extraConfig: {pull_latest_features: "true"}
  mlflow: {enabled: true, trackingUri: "https://mlflow.example", autoLog: false}
  openlineage:
    enabled: true
    extraConfig: {namespace: "123"}
    consumer:
      enabled: true
      apiKeySecretRef: {name: lineage}
      lineageServer:
        replicas: 2
        server:
          tls: {disable: true}
          volumeMounts: [{name: certs, mountPath: /certs}]
  cronJob:
    schedule: "0 3 * * *"
    timeZone: Europe/Oslo
    annotations: {example.com/kind: nightly}
    jobSpec: {backoffLimit: 1, podTemplateAnnotations: {example.com/mesh: "off"}}
    containerConfigs: {commands: [feast apply, feast version, feast plan]}
  services:
    initImage: init.example/feast
    podAnnotations: {example.com/scrape: "true"}
    nodeSelector: {pool: general, disk: ssd}
    tolerations: [{key: feast, operator: Exists}]
    securityContext: {runAsUser: 2000, supplementalGroups: [7]}
    volumes:
    - {name: certs, secret: {secretName: database-certs}}
    - {name: cache, persistentVolumeClaim: {claimName: cache}}
    scaling:
      autoscaling: {minReplicas: 2, maxReplicas: 5}
    podDisruptionBudgets: {maxUnavailable: 25%}
    ui: {}
    offlineStore:
      server: {logLevel: debug}
      persistence:
        store: {type: postgres, secretRef: {name: stores}}
    onlineStore:
      server:
        image: online.example/feast
        imagePullPolicy: Always
        metrics: true
        nodeSelector: {pool: fast}
        workerConfigs: {workers: -1, registryTTLSeconds: 0}
        resources: {limits: {memory: 6Gi}}
        env: [{name: REGION, value: north}]
        envFrom: [{secretRef: {name: login}}]
        volumeMounts: [{name: certs, mountPath: /certs}, {name: cache, mountPath: /cache}]
      persistence:
        store: {type: postgres, secretRef: {name: stores}}
      serving:
        metrics: {enabled: true, categories: {request: false}}
        mcp: {enabled: true, serverName: features}
        offlinePushBatching: {enabled: true, batchSize: 10}
    registry:
      local:
        server: {restAPI: true, mcp: {enabled: true}}
        persistence:
          store: {type: sql, secretRef: {name: stores}, secretKeyName: registry}
