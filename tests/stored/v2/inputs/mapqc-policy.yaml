version: 1
reference:
  data: reference.h5ad
  sha256: e5a0b0df016c1d58fc7e70d80fa473bc6b8985afbb7163f5d3ad4c826e586d46
  embedding: X_emb
  columns: {sample: sample, dataset: dataset, condition: condition, donor: donor, cell_type: cell_type, covariates: [site]}
  control: [healthy]
scoring: {n_neighborhoods: 20, k_min: 250}
limits: {kept_share: 0.7}
untested_biology: accepted
require: {control_donors: 3, case_donors: 3, cells_per_sample: 20, columns: [donor, site], embedding_before: true}
rules: rules.py
waivers:
  - submission: lab
    check: rule-has-a-title
    reason: A pilot.
    sha256: 415c338e19176d880600a275c25a76a627134f9ca05d374ee025eb45165c060c
