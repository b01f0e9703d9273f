name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      profile:
        description: How many cases each law gets
        type: choice
        options: [release, quick]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  nox:
    name: ${{ matrix.session }}
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        session: [verify, tests, lint]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          cache: pip
          cache-dependency-path: pyproject.toml
      - run: python -m pip install nox
      - if: matrix.session != 'verify'
        run: nox -s ${{ matrix.session }}
      - if: matrix.session == 'verify'
        run: nox -s verify -- --profile ${{ inputs.profile || 'quick' }} --out reports/runs/ci
      # A failed or cancelled run is the one whose report is wanted most.
      - if: always() && matrix.session == 'verify'
        uses: actions/upload-artifact@v7
        with:
          name: report
          path: reports/runs/ci
