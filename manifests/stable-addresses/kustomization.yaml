# For `remember` and `reservations` on MetalLB and Cilium: poolsync gives a Service its address back by asking for it on
# the Service. List this folder under `components`. On kube-vip, poolsync has this right already.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { kind: ClusterRole, name: poolsync }
    patch: |
      - op: add
        path: /rules/-
        value: { apiGroups: [''], resources: [services], verbs: [patch] }
