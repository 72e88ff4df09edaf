name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yaml

  release:
    needs: check
    runs-on: ubuntu-24.04 # has buildah and gh
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
    env:
      REGISTRY: ghcr.io/${{ github.repository_owner }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: 24
      - uses: mamba-org/setup-micromamba@v3
      - run: sudo apt-get update -qq && scripts/install-tools.sh "$RUNNER_TEMP/tools" oras syft >>"$GITHUB_PATH"
      - run: scripts/release/image.sh "$GITHUB_REF_NAME" "$REGISTRY" "$RUNNER_TEMP/release"
      - run: scripts/release/files.sh "$GITHUB_REF_NAME" "$REGISTRY" "$RUNNER_TEMP/release"
      - run: scripts/release/publish.sh "$GITHUB_REF_NAME" "$REGISTRY" "$RUNNER_TEMP/release"
        env:
          GH_TOKEN: ${{ github.token }}
          REGISTRY_USER: ${{ github.actor }}
