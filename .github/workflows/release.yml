# Pushing the tag vVERSION publishes the image and the chart, and drafts a release with the archives.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag is the program's version
        id: names
        run: |
          version=$(cargo metadata --no-deps --format-version 1 | jq -r '.packages[0].version')
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::the tag is $GITHUB_REF_NAME, but Cargo.toml says $version"
            exit 1
          fi
          printf 'version=%s\nimage=ghcr.io/%s\n' "$version" "${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"
      - run: cargo test --locked

  archive:
    needs: check
    strategy:
      matrix:
        include:
          # The program needs a glibc as new as the one that it was built with, and the container's is older.
          - { runner: ubuntu-24.04, container: "rust:1.95-bookworm" }
          - { runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm" }
          - { runner: macos-15-intel }
          - { runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust, and link OpenSSL in since macOS has none
        if: runner.os == 'macOS'
        run: |
          rustup default 1.95
          printf 'OPENSSL_STATIC=1\nOPENSSL_DIR=%s\n' "$(brew --prefix openssl@3)" >>"$GITHUB_ENV"
      - run: deploy/release.sh dist
      - uses: actions/upload-artifact@v5
        with:
          name: archive-${{ matrix.runner }}
          path: dist/*.tar.gz
          if-no-files-found: error

  image:
    needs: check
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, arch: amd64 }
          - { runner: ubuntu-24.04-arm, arch: arm64 }
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      TAG: ${{ needs.check.outputs.image }}:${{ needs.check.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - run: |
          source=org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY
          docker build --file deploy/Dockerfile --label "$source" --tag "$TAG" .
          docker run --rm "$TAG" --version
          docker push "$TAG"

  publish:
    needs: [check, archive, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      VERSION: ${{ needs.check.outputs.version }}
      IMAGE: ${{ needs.check.outputs.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v6
        with:
          path: dist
          pattern: archive-*
          merge-multiple: true
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Join the two images under one tag
        run: docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION"-{amd64,arm64}
      - name: Publish the chart, with that image as its default
        run: |
          sed -i "s|^  repository: .*|  repository: $IMAGE|" deploy/helm/kueuewatch/values.yaml
          helm package deploy/helm/kueuewatch --version "$VERSION" --destination dist
          helm push "dist/kueuewatch-$VERSION.tgz" "oci://${IMAGE%/*}/charts"
      - name: Write the krew manifest and the checksums
        run: |
          deploy/krew.sh "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$VERSION" dist >dist/kueuewatch.yaml
          cd dist && sha256sum -- kueuewatch* >SHA256SUMS
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*
