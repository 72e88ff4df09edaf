#!/usr/bin/env bash
# Writes the chart, a manifest for each target and the npm package to FOLDER/files. Run it after image.sh, whose digest
# the manifests name. Needs helm and kubectl.
# shellcheck source=scripts/release/common.sh
source "$(dirname "$0")/common.sh"

digest=$(<"$out/digest")
cp -r manifests "$scratch"

# The chart names no digest, which would silently win over a user's image.tag.
sed -i "s|^  repository: .*|  repository: $image|" "$scratch/manifests/helm/poolsync/values.yaml"
helm package "$scratch/manifests/helm/poolsync" --destination "$out/files"
# npm gives its package the same name.
mv "$out/files/poolsync-$version.tgz" "$out/files/poolsync-chart-$version.tgz"

for config in manifests/*/config.yaml; do
  target=$(basename "$(dirname "$config")")
  cat >"$scratch/kustomization.yaml" <<YAML
resources: [manifests/$target]
images:
  - { name: registry.example.com/poolsync, newName: '$image', newTag: '$version', digest: '$digest' }
patches:
  - patch: '{ \$patch: delete, apiVersion: v1, kind: ConfigMap, metadata: { name: poolsync } }'
    target: { kind: ConfigMap, name: poolsync }
YAML
  namespace=$(sed -n 's/^  namespace: //p' "$config")
  {
    echo "# poolsync $version for $target. It holds no config, so that an upgrade keeps yours. The pods wait for one:"
    echo "#   kubectl -n $namespace create configmap poolsync --from-file=config.yaml"
    kubectl kustomize "$scratch"
  } >"$out/files/poolsync-$target.yaml"
done

npm pack --pack-destination "$out/files" "git+file://$PWD"

cd "$out/files"
sha256sum poolsync* >SHA256SUMS
