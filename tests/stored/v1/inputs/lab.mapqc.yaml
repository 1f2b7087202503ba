version: 1
title: A simulated query
data: joint.h5ad
sha256: a45dd16a095a4b48cf0b9ba56cd5a362b8539403cb675e6e7a19a540e09e6754
embedding: X_emb
embedding_before: X_pca
columns: {sample: sample, dataset: dataset, condition: condition, donor: donor, cell_type: cell_type, role: role}
query_label: query
control: [healthy]
sample_sheet: samples.csv
