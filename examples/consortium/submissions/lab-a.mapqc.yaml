version: 1
title: Lab A, a simulated mapping that passes
data: lab-a.h5ad
embedding: X_emb
embedding_before: X_before
columns:
  sample: sample
  dataset: dataset
  donor: donor
  condition: condition
  cell_type: cell_type
control: [healthy]
