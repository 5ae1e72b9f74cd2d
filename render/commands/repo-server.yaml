apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-repo-server
spec:
  template:
    metadata:
      annotations:
        # kustomize puts a new container first, where kubectl would look for the repo-server.
        kubectl.kubernetes.io/default-container: argocd-repo-server
    spec:
      containers:
        - name: tls-render
          image: tls-render
          command: [/var/run/argocd/argocd-cmp-server]
          env:
            # At debug, the CMP server logs what a plugin prints, keys included.
            - {name: ARGOCD_CMP_SERVER_LOGLEVEL, value: info}
            - {name: TLS_RENDER_SEED_DIR, value: /etc/tls-render/seeds}
            - {name: TLS_RENDER_CA_DIR, value: /etc/tls-render/authorities}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 999
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: var-files, mountPath: /var/run/argocd}
            - {name: plugins, mountPath: /home/argocd/cmp-server/plugins}
            - {name: tls-render-tmp, mountPath: /tmp}
            - {name: tls-render-seeds, mountPath: /etc/tls-render/seeds, readOnly: true}
            - {name: tls-render-authorities, mountPath: /etc/tls-render/authorities, readOnly: true}
      volumes:
        # Not the repo-server's /tmp, which holds every project's repositories.
        - name: tls-render-tmp
          emptyDir: {}
        # Each key is an AppProject's name. Optional, so that a missing one can't stop Argo CD.
        - name: tls-render-seeds
          secret: {secretName: tls-render-seeds, optional: true}
        - name: tls-render-authorities
          secret: {secretName: tls-render-authorities, optional: true}
