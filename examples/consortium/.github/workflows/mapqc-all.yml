# Judges every submission after a merge, spread over a matrix of jobs. For more jobs, lengthen `part`.
name: mapqc-all

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions: {}

jobs:
  check:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        part: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: YOUR-ORG/mapqc-gate@0000000000000000000000000000000000000000 # the owner and commit of the mapqc-gate release
        with:
          part: ${{ matrix.part }}/${{ strategy.job-total }}
          publish: false
          fail-on: never # the next job decides

  all:
    needs: check
    if: always() # a job that is skipped counts as passed
    runs-on: ubuntu-latest
    permissions:
      actions: read
      statuses: write
    steps:
      - uses: YOUR-ORG/mapqc-gate@0000000000000000000000000000000000000000 # the owner and commit of the mapqc-gate release
        with:
          mode: publish
          conclusion: ${{ needs.check.result }}
