# The recipe of ChatNorT5 (Mæhlum et al. 2024, section 5.1): nort5-large, tuned for one epoch on 287,000
# Alpaca-like conversations that OPUS-MT translated into Bokmål. The paper does not say which sets it used.
# This has not run at full size, on a GPU, or on NorT5's weights. docs/tuning.md has the details.
#
#   python jobs/translate.py ../english.jsonl ../bokmaal.jsonl                  # beside this checkout
#   sentbatch finetune jobs/chatnort5.yaml --out shards/chatnort5 --site saga --account nnXXXXk
data:
  train: ../../bokmaal.jsonl

models:
  - preset: chatnort5             # the input format, and 768 tokens at most (inferred)
    name: ltg/nort5-large
    alias: nort5-large
    trust_remote_code: true       # runs that repository's Python code: read it, and pin its commit as `revision`

finetune:
  epochs: 1                       # as in the paper, which gives no other setting
  batch_size: 128                 # inferred
  learning_rate: 1.0e-4           # inferred
  warmup: 0.03                    # inferred
  weight_decay: 0.0               # inferred
