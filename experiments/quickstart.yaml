# A tuned top-10 model from each of the five libraries, on a small data set.
dataset: movielens-small
filter: {min_user: 5, min_item: 5}
split: {method: holdout, share: 0.2}
metrics: [ndcg@10, recall@10, coverage@10]
models:
  - implicit.als
  - lightfm.warp
  - lenskit.ease
  - xlearn.fm
  - surprise.svd  # fitted to ratings, which makes poor lists
  - native.rp3beta
  - native.popular
