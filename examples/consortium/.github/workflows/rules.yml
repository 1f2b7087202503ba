# Runs the consortium's own rules, as the base branch has them, on the submissions that a pull request touches.
name: rules

on:
  pull_request:
    branches: [main]
  merge_group:

permissions: {}

jobs:
  rules:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: select
        uses: YOUR-ORG/mapqc-gate@0000000000000000000000000000000000000000 # the owner and commit of the mapqc-gate release
        with:
          mode: select
      - name: Keep only the submissions of the pull request
        run: |
          mkdir -p submissions
          mv submissions "$RUNNER_TEMP/submissions"
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.base_ref || github.event.merge_group.base_sha }}
          persist-credentials: false
      - name: Put them beside the base branch's rules
        run: |
          rm -rf submissions
          mv "$RUNNER_TEMP/submissions" submissions
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.13"
      - run: pip install pytest "git+https://github.com/YOUR-ORG/mapqc-gate@0000000000000000000000000000000000000000"
      # Naming `rules` alone keeps pytest from loading Python files under submissions/.
      - run: pytest rules --rootdir=. --mapqc-policy="$POLICY"
        env:
          POLICY: ${{ steps.select.outputs.policy-path }}
