apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: NAME
  namespace: ml
spec:
  rayVersion: "2.52.0"
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: {dashboard-host: "0.0.0.0"}
    template:
      metadata:
        labels: {team: search}
      spec:
        volumes:
        - {name: logs, emptyDir: {}}
        containers:
        - name: head
          image: rayproject/ray:2.52.0
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 8Gi}
          ports:
          - {name: gcs, containerPort: 6379}
          - {name: client, containerPort: 10001}
          - {name: dashboard, containerPort: 8265}
          volumeMounts:
          - {name: logs, mountPath: /tmp/ray}
  workerGroupSpecs:
  - groupName: cpu
    replicas: 2
    minReplicas: 0
    maxReplicas: 8
    rayStartParams: {}
    template:
      spec:
        volumes:
        - {name: logs, emptyDir: {}}
        containers:
        - name: worker
          image: rayproject/ray:2.52.0
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {cpu: "4", memory: 8Gi}
          volumeMounts:
          - {name: logs, mountPath: /tmp/ray}
