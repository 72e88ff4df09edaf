{{- /* Kubernetes before 1.30 has no admission policies. */}}
{{- if and (dig "enabled" true (.Values.guard | default dict)) (semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version) }}
{{- $target := dig "target" "type" "metallb" .Values.config }}
{{- $name := printf "%s-guard" (include "poolsync.fullname" .) }}
{{- range $document := .Files.Get (printf "generated/%s/guard.yaml" $target) | splitList "\n---" }}
{{- $object := fromYaml $document }}
{{- if $object.spec.policyName }}{{ $_ := set $object.spec "policyName" $name }}{{ end }}
---
apiVersion: {{ $object.apiVersion }}
kind: {{ $object.kind }}
metadata: {{- include "poolsync.metadata" (dict "root" $ "name" $name "labels" $object.metadata.labels "clusterWide" true) | nindent 2 }}
spec: {{- toYaml $object.spec | nindent 2 }}
{{- end }}
{{- end }}
