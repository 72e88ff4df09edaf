# Install ../metallb, ../kube-vip or ../cilium, which add the config and that load balancer's rights.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: metallb-system
resources:
  - rbac.yaml
  - deployment.yaml
