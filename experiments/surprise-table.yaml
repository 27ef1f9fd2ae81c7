# The protocol of the table in Surprise's README: default parameters, five random folds.
dataset: movielens-100k
split: {method: kfold, folds: 5}
metrics: [rmse, mae]
tune: false
models:
  - surprise.svd
  - surprise.svdpp
  - surprise.nmf
  - surprise.slope_one
  - surprise.knn_basic
  - surprise.knn_means
  - surprise.knn_baseline
  - surprise.co_clustering
  - surprise.baseline
