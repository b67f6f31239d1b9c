name: Wheels

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v7
        with:
          name: sdist
          path: dist/*.tar.gz

  # From the sdist, which shows that it is whole. cibuildwheel repairs each with auditwheel or delocate.
  wheel:
    needs: sdist
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: sdist
      - run: pipx run cibuildwheel==4.4.0 ./*.tar.gz
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.os }}
          path: wheelhouse/*.whl

  # The build that `make test-windows` tests.
  windows-wheel:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/windows --build-only
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-windows-2025
          path: build/windows/wheelhouse/*.whl

  test:
    needs: [wheel, windows-wheel]
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
        # The newest is the last that h5py has wheels for.
        python: ["3.11", "3.14"]
        exclude:
          - {os: macos-15-intel, python: "3.14"}  # onnxruntime, which the tests need, has no wheel for it
        include:
          - {python: "3.11", pins: "numpy==2.0.* scipy==1.15.*"}
    runs-on: ${{ matrix.os }}
    env:
      OPENBLAS_NUM_THREADS: "1"
      PINS: ${{ matrix.pins }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v8
        with:
          name: wheel-${{ matrix.os }}
          path: wheelhouse
      - run: |
          read -ra pins <<< "$PINS"
          pip install --prefer-binary "$(echo wheelhouse/*.whl)[test]" "${pins[@]}"
          python .ci/installed.py
          pytest -q -rfEs
