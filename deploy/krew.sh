#!/usr/bin/env bash
# Prints the krew manifest for a release, with which the program installs as `kubectl kueuewatch`.
#
# Usage: deploy/krew.sh REPOSITORY_URL VERSION FOLDER     FOLDER holds the archives of deploy/release.sh.
set -euo pipefail

usage='usage: deploy/krew.sh REPOSITORY_URL VERSION FOLDER'
home=${1:?$usage} version=${2:?$usage} folder=${3:?$usage}

cat <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: kueuewatch
spec:
  version: v$version
  homepage: $home
  shortDescription: Find Kueue quota leaks, churn and stalls
  description: |
    Tells you when a Kueue Workload holds quota that nothing uses, keeps being
    recreated or evicted, or leaves pods stuck behind a scheduling gate.
    It only reads from the cluster.
  platforms:
END
for archive in "$folder/kueuewatch-$version"-*.tar.gz; do
    sum=$(sha256sum <"$archive")
    name=$(basename "$archive" .tar.gz)
    case $name in
    *-x86_64-*) arch=amd64 ;;
    *-aarch64-* | *-arm64-*) arch=arm64 ;;
    *) echo "$archive is for an unknown architecture" >&2 && exit 1 ;;
    esac
    cat <<END
    - selector:
        matchLabels: {os: ${name##*-}, arch: $arch}
      uri: $home/releases/download/v$version/$name.tar.gz
      sha256: "${sum%% *}"
      bin: kueuewatch
      files:
        - {from: $name/kueuewatch, to: .}
        - {from: $name/LICENSE, to: .}
END
done
