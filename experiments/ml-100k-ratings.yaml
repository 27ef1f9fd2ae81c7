# Every model that predicts ratings, on MovieLens 100K's five official splits.
dataset: movielens-100k
split: {method: official, sets: [u1, u2, u3, u4, u5]}
metrics: [rmse, mae]
slices: [age, sex]
models:
  - surprise.svd
  - surprise.svdpp
  - surprise.nmf
  - surprise.slope_one
  - surprise.baseline
  - surprise.co_clustering
  - surprise.knn_basic
  - surprise.knn_means
  - surprise.knn_zscore
  - surprise.knn_baseline
  - xlearn.fm
  - xlearn.ffm
  - xlearn.linear
  - lenskit.biased_mf
  - lenskit.funk_svd
  - lenskit.item_knn
  - lenskit.user_knn
  - native.bias
  - native.pmf
  - native.rsvd
  - native.als_wr
  - native.contextual_mf
  - native.rbm
  - native.bayes_fm
  # Without the biases for the minutes in which a user rated, which other models do not use.
  - {model: native.bayes_fm, name: bayes_fm-no-time, params: {time: false}}
