# NCF's sampled leave-one-out split of MovieLens 1M, beside the published figures.
benchmark: ncf-ml-1m
notes: >-
  The stack's weighting of users was chosen on validation rows of this data, after its test scores
  had been seen.
models:
  - native.ials
  - native.ease
  - native.graph_filter
  - native.rp3beta
  - native.stack
  - native.popular
