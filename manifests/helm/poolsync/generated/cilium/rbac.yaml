# Copied from manifests/cilium/rbac.yaml by `npm run schema`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolsync-cilium
rules:
  - apiGroups: [cilium.io]
    resources: [ciliumloadbalancerippools]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolsync-cilium
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: poolsync-cilium }
subjects:
  - { kind: ServiceAccount, name: poolsync }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: poolsync-cilium
rules:
  # Which classes and families Cilium serves.
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [cilium-config]
    verbs: [list, watch]
  # Which node announces a Service, for addresses that follow it.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: poolsync-cilium
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: poolsync-cilium }
subjects:
  - { kind: ServiceAccount, name: poolsync }
