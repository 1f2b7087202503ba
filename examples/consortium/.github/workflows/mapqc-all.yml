# Judges every submission after a merge, and draws the page that lists them. For more jobs, lengthen `part`.
name: mapqc-all

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions: {}

# One run at a time, so that an older page never replaces a newer one.
concurrency:
  group: mapqc-all-${{ github.ref }}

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
    outputs:
      has-page: ${{ steps.page.outcome == 'success' }}
    steps:
      - id: gate
        uses: YOUR-ORG/mapqc-gate@0000000000000000000000000000000000000000 # the owner and commit of the mapqc-gate release
        with:
          mode: publish
          conclusion: ${{ needs.check.result }}
      # A rejection fails the step above, and belongs on the page too.
      - id: page
        if: ${{ !cancelled() && steps.gate.outputs.verdict != 'none' && steps.gate.outputs.verdict != 'error' }}
        uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          path: ${{ steps.gate.outputs.result-path }}
          retention-days: 30

  # A Pages site is public even if the repository is private, and the reports name samples and donors. So this waits
  # for you to set the repository variable MAPQC_PAGES to true.
  pages:
    needs: all
    if: >-
      !cancelled() && needs.all.outputs.has-page == 'true' &&
      vars.MAPQC_PAGES == 'true' && github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
