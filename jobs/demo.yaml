# What `sentbatch demo` runs: the whole English grid on 24 invented, model-labelled comments.
data:
  test: demo/test.csv
  train: demo/train.csv
  group: ward
models: [google/flan-t5-small]
grid: english
combine: {labels: 0}   # keeps it short: the training rows serve the baselines, and are not scored
