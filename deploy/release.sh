#!/usr/bin/env bash
# Builds the release archive for this machine's platform, with its checksum.
#
# Usage: deploy/release.sh [FOLDER]     FOLDER is dist by default.
# With BINARY set, it packs that program and builds none.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
mkdir -p "${1:-$root/dist}"
output=$(cd "${1:-$root/dist}" && pwd)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

if [[ -z ${BINARY:-} ]]; then
    cargo install --locked --no-track --path "$root" --root "$stage/build"
    BINARY=$stage/build/bin/kueuewatch
fi

version=$("$BINARY" --version)
name=kueuewatch-${version##* }-$(uname -m)-$(uname -s | tr '[:upper:]' '[:lower:]')
mkdir "$stage/$name"
cp "$BINARY" "$stage/$name/kueuewatch"
cp -R "$root"/{README.md,LICENSE,docs,dashboards} "$stage/$name"
"$BINARY" generate "$stage/$name" >/dev/null

tar -czf "$output/$name.tar.gz" -C "$stage" "$name"
cd "$output"
if command -v sha256sum >/dev/null; then
    sha256sum -- *.tar.gz >SHA256SUMS
else
    shasum -a 256 -- *.tar.gz >SHA256SUMS
fi
echo "$output/$name.tar.gz"
