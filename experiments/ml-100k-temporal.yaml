# Top-10 lists on MovieLens 100K, for the latest fifth of the ratings.
dataset: movielens-100k
# Users who are new after the cut would get the same popular items from nearly every model.
filter: {min_user: 2}
split: {method: temporal, share: 0.2}
metrics: [ndcg@10, recall@10, precision@10, coverage@10, novelty@10]
notes: >-
  The stack's weighting of users was chosen on validation rows of this data, after its test scores
  had been seen.
models:
  - implicit.als
  - implicit.bpr
  - implicit.item_knn
  - lightfm.warp
  - lightfm.bpr
  - lenskit.implicit_mf
  - lenskit.ease
  - lenskit.slim
  - {model: lenskit.item_knn, params: {feedback: implicit}}
  - {model: lenskit.user_knn, params: {feedback: implicit}}
  - native.recent
  - native.pure_svd
  - native.rp3beta
  - native.ials
  - native.ease
  - native.graph_filter
  - native.sequential_rules
  - native.sequential_ease
  - native.content_knn
  - native.blend
  - native.stack
  - native.popular
  - native.random
  # The best rating models, and one of Surprise and of xLearn.
  - native.bayes_fm
  - native.rbm
  - native.contextual_mf
  - surprise.svd
  - xlearn.fm
