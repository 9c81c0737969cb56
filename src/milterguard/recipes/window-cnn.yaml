# After "Context-Aware Spam Detection Using BERT Embeddings with Multi-Window CNNs".
# Sized for a CPU: the paper has google-bert/bert-base-uncased, 512 tokens, no sample, up to
# 50 epochs and a patience of 5.
calibration: 5%
members:            # decides only when no worker answers
  - model: lr
    parameters: {C: 10}
stack: {holdout: 10%}
encoder:
  name: distilbert/distilbert-base-uncased
  tokens: 192
  head: window
  filters: 128
  sample: 10000
  rate: 0.001
  epochs: 12
  patience: 3
