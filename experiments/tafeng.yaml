# The next basket in Ta-Feng, beside the published figures.
benchmark: tafeng
notes: >-
  The stack's weighting of users was chosen on validation rows of this data, after its test scores
  had been seen.
models:
  - native.buy_again
  - native.tifu_knn
  - native.stack
  - native.popular
