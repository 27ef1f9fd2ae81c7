# The next item in Amazon Beauty, beside the published figures.
benchmark: amazon-beauty
notes: >-
  The stack's weighting of users was chosen on validation rows of this data, after its test scores
  had been seen.
  The parameters of native.sasrec were chosen on the validation rows before this run.
models:
  - native.sequential_rules
  - native.sequential_ease
  - model: native.sasrec  # these were chosen on the validation rows; the epochs are searched
    params: {learning_rate: 0.004, weight_decay: 0.3, blocks: 1, lookahead: 0.5, dropout: 0.3}
  - native.stack
  - native.popular
