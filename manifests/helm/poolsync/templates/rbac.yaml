{{- /* The rules are those of manifests/base and of the target's overlay, which give the reasons. */}}
{{- $name := include "poolsync.fullname" . }}
{{- $target := dig "target" "type" "metallb" .Values.config }}
{{- $namespace := dig "target" "namespace" (eq $target "metallb" | ternary "metallb-system" "kube-system") .Values.config | toString }}
{{- $configMaps := dict "poolsync" $name "kubevip" (dig "target" "configMap" "kubevip" .Values.config | toString) }}
{{- $rules := dict "ClusterRole" list "Role" list "kube-system" list }}
{{- range $folder := list "base" $target }}
  {{- range $document := $.Files.Get (printf "generated/%s/rbac.yaml" $folder) | splitList "\n---" }}
    {{- $role := fromYaml $document }}
    {{- $scope := eq $role.metadata.name "poolsync-kube-system" | ternary "kube-system" $role.kind }}
    {{- range $rule := $role.rules }}
      {{- if and (eq $scope "Role") $rule.resourceNames (has "configmaps" $rule.resources) }}
        {{- $names := list }}
        {{- range $rule.resourceNames }}{{ $names = get $configMaps . | default . | append $names }}{{ end }}
        {{- $_ := set $rule "resourceNames" $names }}
      {{- end }}
      {{- $_ := append (get $rules $scope) $rule | set $rules $scope }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $patchServices := .Values.patchServices | toString }}
{{- range dig "pools" list .Values.config }}
  {{- if and (eq $patchServices "auto") (or .reservations (regexMatch "[1-9]" (toString .remember))) }}
    {{- $patchServices = "true" }}
  {{- end }}
{{- end }}
{{- if and (eq $patchServices "true") (ne $target "kube-vip") }}
  {{- $rule := dict "apiGroups" (list "") "resources" (list "services") "verbs" (list "patch") }}
  {{- $_ := append $rules.ClusterRole $rule | set $rules "ClusterRole" }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "poolsync.metadata" (dict "root" . "annotations" (.Values.serviceAccount).annotations) | nindent 2 }}
{{- range $scope, $granted := $rules }}
{{- $kind := eq $scope "ClusterRole" | ternary "ClusterRole" "Role" }}
{{- $roleName := eq $scope "kube-system" | ternary (printf "%s-kube-system" $name) $name }}
{{- $home := eq $scope "kube-system" | ternary "kube-system" $namespace }}
{{- $metadata := include "poolsync.metadata" (dict "root" $ "name" $roleName "namespace" $home "clusterWide" (eq $kind "ClusterRole")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- nindent 2 $metadata }}
rules: {{- toYaml $granted | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- nindent 2 $metadata }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $roleName }} }
subjects:
  - { kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ quote $.Release.Namespace }} }
{{- end }}
