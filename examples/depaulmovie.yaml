# What the time, the place and the company add to predicted ratings.
data_source: >-
  DePaulMovie (Zheng, Mobasher and Burke, 2015), at https://github.com/irecsys/CARSKit, in
  context-aware_data_sets/Movie_DePaulMovie.zip.
dataset: {path: data/depaulmovie.txt, context: [Time, Location, Companion]}
split: kfold
metrics: [rmse, mae]
notes: >-
  The limit on scaling starting points was chosen on validation rows of this data, after its test
  scores had been seen.
models:
  - {model: native.bayes_fm, grid: {context: [true, false]}}
  - {model: xlearn.fm, grid: {context: [true, false]}}
  - {model: xlearn.ffm, grid: {context: [true, false]}}
  - native.bias
