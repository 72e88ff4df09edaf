apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: metallb-system # target.namespace in config.yaml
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
# One Role belongs in kube-system, and is bound to the ServiceAccount here. Unlike patches, these come after `namespace`.
replacements:
  - source: { kind: ServiceAccount, name: poolsync, fieldPath: metadata.namespace }
    targets:
      - select: { kind: RoleBinding, name: poolsync-kube-system }
        fieldPaths: [subjects.0.namespace]
        options: { create: true }
transformers:
  - |
    apiVersion: builtin
    kind: PatchTransformer
    metadata: { name: kube-system-role }
    target: { name: poolsync-kube-system }
    patch: '[{ "op": "replace", "path": "/metadata/namespace", "value": "kube-system" }]'
