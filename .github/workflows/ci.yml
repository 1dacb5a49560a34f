name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.targets }}
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        targets:
          - test
          - test-sweeps test-harsh
          - demo test-packaging test-gateway
          - lint vet verify
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
      # Lets hack/isolate make a network namespace, in which the conformance suite can use port 443.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make --keep-going ${{ matrix.targets }}

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: docker build --build-arg VERSION=v0.0.0-ci --tag ccm .
      - run: docker run --rm --read-only --network none ccm --version | grep -F v0.0.0-ci
        shell: bash
