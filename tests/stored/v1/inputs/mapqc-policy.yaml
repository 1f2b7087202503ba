version: 1
consortium: {name: Example Consortium, logo: logo.svg, templates: templates}
reference:
  data: reference.h5ad
  sha256: 200b136c70995e9167785de66947095c038d3a4e67b496fdad20566430459e9e
  embedding: X_emb
  columns: {sample: sample, dataset: dataset, condition: condition, donor: donor, cell_type: cell_type}
  control: [healthy]
allowed_hosts: [data.example.org]
scoring:
  seed: 1
  n_neighborhoods: 20
  max_neighborhoods: 100
  k_min: 50
  k_max: 200
  min_cells: 5
  min_reference_samples: 3
  metric: mean
  exclude_same_dataset: true
  margin: 0.2
  outlier_fence: 3
limits: {control_share: 0.1, case_excess: 0.3, set_aside: 0.6, coverage: 0.4, structure: 0.2}
case_test: advisory
second_opinions: {kbet: 0.1}
waivers:
  - submission: lab
    check: coverage
    reason: A small pilot.
    sha256: 052e694d801108063de19180ca90b9c4b8d2641effc2b3dfb78f90716d7504b1
