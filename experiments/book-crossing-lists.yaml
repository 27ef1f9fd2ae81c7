# Top-10 lists on Book-Crossing, rated or not, among readers and books that have ten rows or more.
dataset: book-crossing
filter: {min_user: 10, min_item: 10}
split: {method: user_holdout, share: 0.2}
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
  # Its declared range, which may not widen: an epoch takes the cube of the size.
  - {model: lenskit.implicit_mf, search: {embedding_size: {low: 16, high: 192, log: true}}}
  - lenskit.ease
  - lenskit.slim
  - {model: lenskit.item_knn, params: {feedback: implicit}}
  - native.pure_svd
  - native.rp3beta
  - native.ials
  - native.ease
  - native.graph_filter
  - native.content_knn
  - native.blend
  - native.stack
  - native.popular
  - native.random
  # Rating models, for comparison.
  - surprise.svd
  - xlearn.fm
  - native.contextual_mf
