# The consortium's policy. A pull request is judged by the copy on its base branch.
version: 1

consortium:
  name: Example Atlas Consortium

# A simulated atlas. `mapqc-gate pack` makes this file from a real one.
reference:
  data: reference/atlas.h5ad # or an https address
  sha256: "REFERENCE_SHA256"
  embedding: X_emb
  columns:
    sample: sample
    dataset: dataset
    donor: donor
    condition: condition
    cell_type: cell_type
  control: [healthy]

# The hosts that a manifest may fetch its data from, such as [zenodo.org].
allowed_hosts: []

# The defaults. `mapqc-gate calibrate` sets the first for your atlas.
limits:
  control_share: 0.15
  kept_share: 0.75

# Our own minimums and rules. Each is a check, like the built-in ones.
require:
  control_donors: 2
rules: rules/test_rules.py

# waivers:
#   - submission: lab-b
#     check: control-test
#     reason: Single-nucleus data, accepted by the steering group.
#     sha256: the checksum that `mapqc-gate validate` prints for lab-b
