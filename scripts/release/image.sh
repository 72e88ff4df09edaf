#!/usr/bin/env bash
# Builds the image for both architectures into the OCI layout FOLDER/image, with its SBOMs and provenance attached.
# Needs buildah, oras and syft. BASE_IMAGE replaces the Dockerfile's.
# shellcheck source=scripts/release/common.sh
source "$(dirname "$0")/common.sh"

layout=$out/image
list=localhost/poolsync-release:$$
trap 'buildah manifest rm "$list" >/dev/null || true; rm -rf "$scratch"' EXIT
base=${BASE_IMAGE:-$(sed -n 's/^ARG BASE_IMAGE=//p' Dockerfile)}
commit=$(git rev-parse HEAD)
source=${GITHUB_REPOSITORY:+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY}

buildah build --platform=linux/amd64,linux/arm64 --manifest="$list" --build-arg="BASE_IMAGE=$base" \
  --label="org.opencontainers.image.version=$version" --label="org.opencontainers.image.revision=$commit" \
  ${source:+"--label=org.opencontainers.image.source=$source"} .
rm -rf "$layout"
buildah manifest push --all --format=oci "$list" "oci:$layout:$version"
oras resolve --oci-layout "$layout:$version" >"$out/digest"

cd "$out/files"
attach() { oras attach --oci-layout --artifact-type="$1" "$layout@$(<"$out/digest")" "$2:$1"; }
for arch in amd64 arm64; do
  # syft reads no layout that holds several images.
  oras copy --from-oci-layout --to-oci-layout --platform="linux/$arch" "$layout:$version" "$scratch/$arch:$version"
  # That cataloger reads the bundle's list of its libraries.
  SYFT_CHECK_FOR_APP_UPDATE=false syft scan "oci-dir:$scratch/$arch" --select-catalogers=+sbom-cataloger \
    --source-name="$image" --source-version="$version" --output="spdx-json=poolsync-$arch.spdx.json"
  attach application/spdx+json "poolsync-$arch.spdx.json"
done
node "$OLDPWD/scripts/release/provenance.js" "$image" "$(<"$out/digest")" "$tag" "$commit" "$base" "$source" >poolsync.provenance.json
attach application/vnd.in-toto+json poolsync.provenance.json
