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
    name: ${{ matrix.scripts || matrix.real }} (Node ${{ matrix.node }})
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          # The oldest Node that package.json allows, and then those in support.
          - { node: '20.19', scripts: test }
          - { node: '22', scripts: 'test test:full' }
          - { node: '24', scripts: 'test test:full' }
          - { node: '26', scripts: 'test test:full', kubernetes: latest }
          - { node: '24', scripts: 'lint typecheck format:check test:safeguards' }
          - { node: '24', real: install }
          - { node: '24', real: kea }
          - { node: '24', real: netbox }
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      # The tests install Kubernetes, etcd and NetBox with it.
      - uses: mamba-org/setup-micromamba@v3
      - if: matrix.real == 'install'
        run: sudo apt-get update -qq && scripts/install-tools.sh "$RUNNER_TEMP/tools" >>"$GITHUB_PATH"
      # Kea's DHCP server runs in a network namespace, which Ubuntu lets only root make.
      - if: matrix.real == 'kea'
        run: sudo apt-get update -qq && sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: npm ci
      - name: Run the checks
        env:
          SCRIPTS: ${{ matrix.scripts }}
          REAL: ${{ matrix.real }}
          KUBERNETES_VERSION: ${{ matrix.kubernetes }}
        run: |
          for script in $SCRIPTS; do npm run "$script"; done
          for suite in $REAL; do npm run test:real -- "$suite"; done

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v7
      - run: docker build -t poolsync .
      - run: docker run --rm --read-only --user=1000680000:0 --cap-drop=ALL poolsync --version
