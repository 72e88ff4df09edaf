# shellcheck shell=bash disable=SC2034
# The arguments that every release script takes.
set -euo pipefail

if (($# != 3)); then
  echo "usage: $0 TAG REGISTRY FOLDER, as in: v1.2.3 registry.example.com/team /tmp/release" >&2
  exit 2
fi
tag=$1
# A GitHub owner may have capitals, and an image's name may not.
registry=${2,,}
image=$registry/poolsync
out=$(realpath -m "$3")
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

version=$(node -p 'require("./package.json").version')
if [[ $tag != "v$version" ]]; then
  echo "The tag is $tag, but package.json says $version: tag v$version, or change the version first." >&2
  exit 2
fi

mkdir -p "$out/files"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
