#!/usr/bin/env bash
# Pushes what image.sh and files.sh made, and creates the GitHub release. Needs oras, helm and gh. With REGISTRY_USER,
# it first logs in to the registry, with GH_TOKEN as the password.
# shellcheck source=scripts/release/common.sh
source "$(dirname "$0")/common.sh"

cd "$out/files"
sha256sum --check --quiet SHA256SUMS
if [[ -n ${REGISTRY_USER:-} ]]; then
  oras login --username="$REGISTRY_USER" --password-stdin "${registry%%/*}" <<<"$GH_TOKEN"
  helm registry login --username="$REGISTRY_USER" --password-stdin "${registry%%/*}" <<<"$GH_TOKEN"
fi

# In this order, nothing is published before what it refers to.
oras copy --recursive --from-oci-layout "$out/image:$version" "$image:$version"
helm push "poolsync-chart-$version.tgz" "oci://$registry/charts"
files=("$PWD"/*)
cd "$OLDPWD"
flags=(--verify-tag --generate-notes --notes "Image: \`$image:$version@$(<"$out/digest")\`")
[[ $version != *-* ]] || flags+=(--prerelease)
gh release create "$tag" "${flags[@]}" "${files[@]}"
