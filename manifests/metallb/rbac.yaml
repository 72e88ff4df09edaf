apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolsync-metallb
rules:
  # Pools select namespaces by their labels.
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolsync-metallb
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: poolsync-metallb }
subjects:
  - { kind: ServiceAccount, name: poolsync }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: poolsync-metallb
rules:
  - apiGroups: [metallb.io]
    resources: [ipaddresspools, l2advertisements, bgpadvertisements]
    verbs: [get, list, watch, create, patch, delete]
  # The rest tells what the speakers would make of a write, and what they made of it. poolsync runs without it.
  - apiGroups: [metallb.io]
    resources: [bfdprofiles, bgppeers, communities, configurationstates]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [poolsync-undone]
    verbs: [list, watch, patch]
  # Which node announces a Service, for addresses that follow it.
  - apiGroups: [metallb.io]
    resources: [servicel2statuses]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: poolsync-metallb
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: poolsync-metallb }
subjects:
  - { kind: ServiceAccount, name: poolsync }
