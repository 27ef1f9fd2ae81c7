# The next item in SASRec's MovieLens 1M, beside the published figures.
benchmark: sasrec-ml-1m
# A fit of SASRec takes over ten minutes, so its parameters were chosen once, on the validation rows.
tune: false
notes: The parameters of native.sasrec were chosen on the validation rows before this run.
models:
  - &sasrec
    model: native.sasrec
    params:
      {dropout: 0.1, lookahead: 0.2, length: 100, negatives: 256, batch_size: 2048, weight_decay: 0.1, epochs: 64}
  - model: native.stack
    params: {members: [*sasrec, native.sequential_ease, native.sequential_rules, native.ease]}
  - native.sequential_ease
  - native.sequential_rules
  - native.popular
