apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "poolsync.metadata" (dict "root" .) | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
