# Copied from manifests/kube-vip/rbac.yaml by `npm run schema`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolsync-kube-vip
rules:
  # kube-vip-cloud-provider does not watch its ConfigMap, so an annotation wakes it for a waiting Service.
  - apiGroups: ['']
    resources: [services]
    verbs: [patch]
  # Its Deployment tells which ConfigMap it reads. Its chart may put that in any namespace.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [kube-vip-cloud-provider]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolsync-kube-vip
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: poolsync-kube-vip }
subjects:
  - { kind: ServiceAccount, name: poolsync }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: poolsync-kube-vip
rules:
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [kubevip] # target.configMap in config.yaml
    verbs: [get, list, watch, patch]
  # For a kube-vip-cloud-provider of another name.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: poolsync-kube-vip
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: poolsync-kube-vip }
subjects:
  - { kind: ServiceAccount, name: poolsync }
