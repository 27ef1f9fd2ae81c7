# Lists on MovieLens 100K where a fifth of the items are known only by their attributes.
dataset: movielens-100k
split: {method: cold_items, share: 0.2}
metrics: [ndcg@10, recall@10, rmse]
notes: >-
  The limit on scaling starting points was chosen on validation rows of this data, after its test
  scores had been seen.
models:
  - native.contextual_mf
  - native.bayes_fm
  - {model: xlearn.fm, params: {features: true}}
  - xlearn.ffm
  - {model: lightfm.warp, params: {features: true}}
  - {model: lightfm.bpr, params: {features: true}}
  - native.content_knn
  - native.bias
  - native.popular
  - native.random
