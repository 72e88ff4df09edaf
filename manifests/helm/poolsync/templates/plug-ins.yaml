{{- with include "poolsync.plugInScripts" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "poolsync.metadata" (dict "root" $ "name" (include "poolsync.fullname" $ | printf "%s-plug-ins")) | nindent 2 }}
data: {{- fromYaml . | toJson | nindent 2 }}
{{- end }}
