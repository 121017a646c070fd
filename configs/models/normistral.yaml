# The paper's decoder-only model. Stock Mistral without a chat template; not yet run on its real weights.
name: norallm/normistral-7b-warm
format: plain
max_tokens: 2048
