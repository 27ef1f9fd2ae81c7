# LightGCN's split of Yelp, beside the published figures.
benchmark: yelp2018
models:
  - native.graph_filter
  - native.ease
  - native.stack
  - native.popular
