# Kubernetes before 1.30 has no admission policies. List this folder under `components` there.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: '{ $patch: delete, apiVersion: v1, kind: Any, metadata: { name: any } }'
    target: { kind: 'ValidatingAdmissionPolicy(Binding)?' }
