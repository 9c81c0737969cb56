# After "Context-Aware Spam Detection Using BERT Embeddings with Multi-Window CNNs".
# Sized for a CPU: the paper has google-bert/bert-base-uncased, 512 tokens, no sample, and
# up to 50 epochs.
calibration: 5%
members:            # decides only when no worker answers
  - model: lr
    parameters: {C: 10}
stack: {holdout: 10%}
encoder:
  name: sentence-transformers/all-MiniLM-L6-v2
  tokens: 256
  head: window
  filters: 128
  sample: 10000
  rate: 0.001
  epochs: 20
  patience: 5
