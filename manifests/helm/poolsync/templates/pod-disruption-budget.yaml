{{- if (.Values.podDisruptionBudget).enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "poolsync.metadata" (dict "root" .) | nindent 2 }}
spec:
  {{- /* Unlike minAvailable, this lets a node with the only replica be drained. */}}
  maxUnavailable: {{ dig "maxUnavailable" 1 .Values.podDisruptionBudget }}
  selector:
    matchLabels: {{- include "poolsync.selector" . | nindent 6 }}
{{- end }}
