# Judges the submissions that a pull request touches. Make its job, `gate`, a required check, and require
# branches to be up to date: otherwise a pass outlives the policy that gave it. If the pull request changes the policy
# or the reference, the job's comment also lists the verdicts that would change.
name: mapqc

# No path filter: a required check that never starts stays pending for ever.
on:
  pull_request:
    branches: [main]
  merge_group:

permissions: {}

concurrency:
  group: mapqc-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      statuses: write
      pull-requests: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: YOUR-ORG/mapqc-gate@0000000000000000000000000000000000000000 # the owner and commit of the mapqc-gate release
