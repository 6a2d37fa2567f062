# vlbias sweep grids/example.yml --out results/example
notebooks: [01, 02, 03]
models:
  - google/siglip-base-patch16-224       # skipped for 02, since it writes no text
  - HuggingFaceTB/SmolVLM-256M-Instruct  # skipped for 03, since it has no embeddings
profile: quick
parameters:
  seed: [0, 1]  # a list is a set of values to try
