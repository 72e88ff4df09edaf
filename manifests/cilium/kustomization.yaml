apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system # target.namespace in config.yaml
resources:
  - ../base
  - rbac.yaml
  - guard.yaml # needs Kubernetes 1.30; see ../without-guard
images:
  - name: poolsync
    newName: registry.example.com/poolsync
configMapGenerator:
  - name: poolsync
    files: [config.yaml]
    options:
      # poolsync reloads a changed config, and commands find it by this name.
      disableNameSuffixHash: true
