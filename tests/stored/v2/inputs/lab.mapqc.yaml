version: 1
data: lab.h5ad
embedding: X_emb
embedding_before: X_before
columns: {sample: sample, dataset: dataset, condition: condition, donor: donor, cell_type: cell_type, covariates: [site]}
control: [healthy]
case: [disease]
