# A fork's run may not write statuses or comments, so this posts them from the results that it uploaded.
name: mapqc-forks

on: # zizmor: ignore[dangerous-triggers] nothing is checked out, and the results are read as untrusted data
  workflow_run:
    workflows: [mapqc]
    types: [completed]

permissions: {}

jobs:
  publish:
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      github.event.workflow_run.conclusion != 'cancelled' &&
      github.event.workflow_run.head_repository.full_name != github.repository
    runs-on: ubuntu-latest
    permissions:
      actions: read
      statuses: write
      pull-requests: write
    steps:
      - uses: YOUR-ORG/mapqc-gate@0000000000000000000000000000000000000000 # the owner and commit of the mapqc-gate release
        with:
          mode: publish
          fail-on: never # the pull request's own run has failed already
