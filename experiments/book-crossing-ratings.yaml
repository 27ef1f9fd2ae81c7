# Predicting Book-Crossing's ratings, among readers and books that have five or more.
dataset: book-crossing
filter: {rated_only: true, min_user: 5, min_item: 5}
split: {method: holdout, share: 0.1}
metrics: [rmse, mae]
notes: >-
  The limit on scaling starting points was chosen on validation rows of this data, after its test
  scores had been seen.
models:
  - surprise.svdpp
  - surprise.svd
  - surprise.nmf
  - surprise.slope_one
  - {model: surprise.knn_baseline, params: {user_based: false}}
  - surprise.baseline
  - xlearn.fm
  - xlearn.ffm
  - lenskit.biased_mf
  - lenskit.funk_svd
  - lenskit.item_knn
  - native.bayes_fm
  - native.rbm
  - native.contextual_mf
  - native.pmf
  - native.rsvd
  - native.als_wr
  - native.bias
