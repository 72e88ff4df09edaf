# kubectl -n metallb-system patch deployment controller --patch-file patch.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: controller
  namespace: metallb-system
spec:
  template:
    metadata:
      annotations:
        # The patch puts poolsync first, where kubectl logs would pick it.
        kubectl.kubernetes.io/default-container: controller
    spec:
      containers:
        # No probes, no memory limit, no volume and nothing that must exist: each could make the whole pod unready.
        - name: poolsync
          image: registry.example.com/poolsync:0.3.0
          args: [run, --sidecar]
          env:
            - name: POOLSYNC_CONFIG
              value: configmap:metallb-system/poolsync
          envFrom:
            - secretRef: { name: poolsync-credentials, optional: true }
          ports:
            - { name: poolsync, containerPort: 9150 }
          resources:
            requests: { cpu: 50m, memory: 96Mi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
