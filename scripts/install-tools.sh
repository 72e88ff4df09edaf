#!/usr/bin/env bash
# Installs what `npm run test:real -- install` needs, and any further conda-forge packages, and prints the folder for the PATH.
# Needs micromamba and Debian's or Ubuntu's package lists.
set -euo pipefail
folder=$(realpath -m "${1:?usage: $0 FOLDER [PACKAGE...]}")
shift

micromamba create -qy -p "$folder" --override-channels -c conda-forge \
  kubernetes-helm kubernetes-client actionlint shellcheck "$@" >&2

# conda-forge has no promtool. Older releases keep it in the package prometheus, which would also start a server.
cd "$folder"
{ apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus; } >&2
dpkg-deb --extract prom*.deb debian
ln -sf ../debian/usr/bin/promtool bin/
echo "$folder/bin"
