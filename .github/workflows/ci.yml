# What can be checked from the repository alone. Tests on real data skip here; .ci/run includes them.
name: CI

on:
  push:
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  OPENBLAS_NUM_THREADS: "1"

jobs:
  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install -e ".[test,lint]" pre-commit
      - run: pre-commit run --all-files --show-diff-on-failure

  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        # 3.11 gets pandas 2 and anndata 0.12; 3.12 gets pandas 3 and anndata 0.13.
        python: ["3.11", "3.12"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: pip install -e ".[test]"
      - run: pytest -q -m "not r"

  r:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    defaults:
      run:
        shell: bash -el {0}
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-file: r_bridge/environment.yml
          create-args: r-testthat
      - run: pip install ".[test]"
      # The tests would skip if R did not start.
      - run: methylod parity --only projection
      - run: pytest -q -m r
      # reticulate activates the environment again, and under R CMD check, this script never ends.
      - run: rm "$CONDA_PREFIX/etc/conda/activate.d/activate-r-base.sh"
      - run: .ci/r-package

  docs:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -e ".[docs]"
      - run: sphinx-build -W docs docs/_build
