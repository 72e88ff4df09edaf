{{- if and (gt (int .Values.replicas) 1) (not (dig "leaderElection" true .Values.config)) }}
{{- fail "config.leaderElection is false, so several replicas would all act: remove it, or set replicas to 1" }}
{{- end }}
{{- $selector := include "poolsync.selector" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "poolsync.metadata" (dict "root" . "annotations" .Values.deploymentAnnotations) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if not (dig "leaderElection" true .Values.config) }}
  strategy: { type: Recreate }
  {{- end }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge dict $selector (.Values.podLabels | default dict) (.Values.commonLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "poolsync.fullname" . | quote }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with index $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- $overNodes := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" }}
      topologySpreadConstraints:
        {{- range .Values.topologySpreadConstraints | default (list $overNodes) }}
        - {{ .labelSelector | default (dict "matchLabels" $selector) | set (deepCopy .) "labelSelector" | toYaml | indent 10 | trim }}
        {{- end }}
      containers:
        - name: poolsync
          image: {{ include "poolsync.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run]
          env:
            - name: POOLSYNC_CONFIG
              value: /etc/poolsync/config/config.yaml
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          envFrom:
            - secretRef: { name: {{ .Values.credentialsSecret | quote }}, optional: true }
          ports:
            - { name: poolsync, containerPort: {{ include "poolsync.port" . }} }
          livenessProbe:
            httpGet: { path: /healthz, port: poolsync }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: poolsync }
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- $restricted := include "poolsync.securityContext" . | fromYaml }}
          securityContext: {{- mergeOverwrite $restricted (.Values.securityContext | default dict) | toYaml | nindent 12 }}
          volumeMounts:
            - { name: config, mountPath: /etc/poolsync/config, readOnly: true }
            - { name: credentials, mountPath: /etc/poolsync/credentials, readOnly: true }
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- with include "poolsync.plugInContainers" . | trim }}
        {{- . | nindent 8 }}
        {{- end }}
        {{- with .Values.extraContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
        - name: config
          configMap: { name: {{ include "poolsync.fullname" . | quote }} }
        - name: credentials
          secret: { secretName: {{ .Values.credentialsSecret | quote }}, optional: true }
        {{- if include "poolsync.plugInScripts" . }}
        - name: plug-ins
          configMap: { name: {{ include "poolsync.fullname" . | printf "%s-plug-ins" | quote }} }
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
