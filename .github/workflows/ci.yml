name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    container: debian:12 # the linters' verdicts depend on their versions
    timeout-minutes: 60
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2 # for a PyTorch without CUDA, which is far smaller
        with:
          init-shell: none
      - run: git config --global --add safe.directory "$PWD"
      - run: .ci/run
