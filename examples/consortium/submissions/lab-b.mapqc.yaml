version: 1
title: Lab B, a simulated mapping with a batch effect left in
data: lab-b.h5ad
embedding: X_emb
embedding_before: X_before
columns:
  sample: sample
  dataset: dataset
  donor: donor
  condition: condition
  cell_type: cell_type
control: [healthy]
