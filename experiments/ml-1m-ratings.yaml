# Predicting a random tenth of MovieLens 1M's ratings.
dataset: movielens-1m
split: {method: holdout, share: 0.1}
metrics: [rmse, mae]
slices: [age, sex]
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
