# LightGCN's split of Gowalla, beside the published figures.
benchmark: gowalla
notes: >-
  The stack's weighting of users was chosen on validation rows of this data, after its test scores
  had been seen.
models:
  - native.graph_filter
  - native.ease
  - native.stack
  - native.popular
