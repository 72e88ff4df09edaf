name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: ${{ matrix.scripts }} (Node ${{ matrix.node }})
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { node: 20, scripts: test }
          - { node: 24, scripts: test, kubernetes: latest }
          - { node: 24, scripts: 'lint typecheck format:check test:install' }
          - { node: 24, scripts: 'test:netbox' }
          - { node: 24, scripts: 'test:safeguards' }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      # The tests install Kubernetes, etcd and NetBox with it.
      - uses: mamba-org/setup-micromamba@v2
      - if: contains(matrix.scripts, 'test:install')
        run: sudo apt-get update -qq && scripts/install-tools.sh "$RUNNER_TEMP/tools" >>"$GITHUB_PATH"
      - run: npm ci
      - name: Run the checks
        env:
          SCRIPTS: ${{ matrix.scripts }}
          KUBERNETES_VERSION: ${{ matrix.kubernetes }}
        run: for script in $SCRIPTS; do npm run "$script"; done

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - run: docker build -t poolsync .
      - run: docker run --rm --read-only --user=1000680000:0 --cap-drop=ALL poolsync --version
