# Top-10 lists on MovieLens 1M, with a fifth of each user's ratings held out.
dataset: movielens-1m
split: {method: user_holdout, share: 0.2}
metrics: [ndcg@10, recall@10, precision@10, coverage@10, novelty@10]
tune: {trials: 25, seconds: 1200}
models:
  - {model: implicit.als, search: {factors: {low: 64, high: 512, log: true}}}
  - implicit.bpr
  - implicit.item_knn
  - lightfm.warp
  - {model: lightfm.bpr, search: {no_components: {low: 16, high: 256, log: true}}}
  - lenskit.implicit_mf
  - lenskit.ease
  - lenskit.slim
  - {model: lenskit.item_knn, params: {feedback: implicit}}
  - native.pure_svd
  - native.rp3beta
  - native.content_knn
  - native.blend
  - native.popular
  - native.random
  # Rating models, for comparison.
  - {model: surprise.svd, search: {reg_all: {low: 0.002, high: 0.3, log: true}}}
  - xlearn.fm
  - native.contextual_mf
