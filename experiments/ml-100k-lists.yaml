# Top-10 lists on MovieLens 100K, with a fifth of each user's ratings held out.
dataset: movielens-100k
split: {method: user_holdout, share: 0.2}
metrics: [ndcg@10, recall@10, precision@10, coverage@10, novelty@10]
slices: [age, sex]
models:
  - implicit.als
  - implicit.bpr
  - implicit.item_knn
  - lightfm.warp
  - lightfm.bpr
  - xlearn.fm
  - lenskit.implicit_mf
  - lenskit.ease
  - lenskit.slim
  - lenskit.item_knn
  - lenskit.user_knn
  - native.recent
  - native.pure_svd
  - native.rp3beta
  - native.content_knn
  - native.blend
  - native.popular
  - native.random
  # Rating models, for comparison.
  - native.bayes_fm
  - native.rbm
  - native.contextual_mf
  - surprise.svd
