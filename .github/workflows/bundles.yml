name: Standalone apps

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  bundle:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python packaging/bootstrap.py wheel
      - run: python packaging/bootstrap.py bundle
      - uses: actions/upload-artifact@v4
        with:
          name: shardscope-${{ matrix.os }}
          path: dist/*
          if-no-files-found: error
