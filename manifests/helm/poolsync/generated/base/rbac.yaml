# Copied from manifests/base/rbac.yaml by `npm run schema`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: poolsync
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolsync
rules:
  - apiGroups: ['']
    resources: [services]
    verbs: [get, list, watch]
  # That of the API server tells its addresses. The others are watched only where addresses follow their announcers,
  # to tell of a ready Service that nothing announces.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # Its UID is the cluster's name in the providers' tags.
  - apiGroups: ['']
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  # Tells which address families the cluster has.
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    resourceNames: [kubernetes]
    verbs: [get]
  # An Event lives in its Service's namespace. A repeat raises the count of the one that is there.
  - apiGroups: ['']
    resources: [events]
    verbs: [create, get, patch]
  # No Service is given an address of a Node, or of another install's pool.
  - apiGroups: ['']
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [metallb.io]
    resources: [ipaddresspools]
    verbs: [list, watch]
  - apiGroups: [cilium.io]
    resources: [ciliumloadbalancerippools]
    verbs: [list, watch]
  # Tells whether the guard against re-applied pools is installed.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolsync
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: poolsync }
subjects:
  - { kind: ServiceAccount, name: poolsync }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: poolsync
rules:
  # For --config configmap:NAMESPACE/poolsync.
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [poolsync]
    verbs: [get]
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [poolsync-ledger, poolsync-status]
    verbs: [get, list, watch, patch]
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [poolsync-last-good-config]
    verbs: [get, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [poolsync]
    verbs: [get, patch]
  # Kubernetes cannot limit `create` by name.
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: poolsync
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: poolsync }
subjects:
  - { kind: ServiceAccount, name: poolsync }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: poolsync-kube-system # belongs in kube-system, wherever poolsync runs
rules:
  # No Service is given kube-vip's control-plane address, or one of its pools'.
  - apiGroups: ['']
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [kubevip]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: poolsync-kube-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: poolsync-kube-system }
subjects:
  - { kind: ServiceAccount, name: poolsync }
