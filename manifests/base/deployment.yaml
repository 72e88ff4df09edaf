apiVersion: apps/v1
kind: Deployment
metadata:
  name: poolsync
  labels:
    app.kubernetes.io/name: poolsync
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: poolsync
  template:
    metadata:
      labels:
        app.kubernetes.io/name: poolsync
    spec:
      serviceAccountName: poolsync
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: poolsync
      containers:
        - name: poolsync
          image: poolsync:0.3.0
          args: [run]
          env:
            - name: POOLSYNC_CONFIG
              value: /etc/poolsync/config/config.yaml
          envFrom:
            - secretRef: { name: poolsync-credentials, optional: true }
          ports:
            - { name: poolsync, containerPort: 9150 }
          livenessProbe:
            httpGet: { path: /healthz, port: poolsync }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: poolsync }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 50m, memory: 96Mi }
            limits: { memory: 192Mi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: config, mountPath: /etc/poolsync/config, readOnly: true }
            - { name: credentials, mountPath: /etc/poolsync/credentials, readOnly: true }
      volumes:
        - name: config
          configMap: { name: poolsync }
        - name: credentials
          secret: { secretName: poolsync-credentials, optional: true }
