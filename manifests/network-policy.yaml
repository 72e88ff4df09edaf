# What poolsync needs in a namespace that denies all traffic by default, as the MetalLB Operator's does:
#   kubectl -n metallb-system apply -f network-policy.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: poolsync
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: poolsync # for a sidecar, the labels of its host pod
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ protocol: TCP, port: poolsync }] # metrics
  egress:
    # A policy sees the port behind a Service. Add your provider's port, if it is not among these.
    - ports:
        - { protocol: TCP, port: 443 } # providers, and the API server of a managed cluster
        - { protocol: TCP, port: 6443 } # most other API servers
        - { protocol: TCP, port: 8443 } # minikube's
        - { protocol: TCP, port: 16443 } # MicroK8s's
        - { protocol: UDP, port: 53 } # DNS
        - { protocol: TCP, port: 53 }
        - { protocol: UDP, port: 5353 } # OpenShift's DNS
        - { protocol: TCP, port: 5353 }
