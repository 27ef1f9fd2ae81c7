description: MovieLens 1M as implicit feedback. Each user's last item is ranked among 99 listed negatives.
terms: >-
  MovieLens is for research. Cite it, and imply no endorsement by GroupLens. Commercial use, and
  passing it on, need GroupLens' permission.
citation: >-
  He, Liao, Zhang, Nie, Hu and Chua (2017). Neural Collaborative Filtering. WWW. The data is from
  Harper and Konstan (2015), ACM TiiS 5(4).
files:
  ml-1m.train.rating:
    url: https://raw.githubusercontent.com/hexiangnan/neural_collaborative_filtering/4aab159e81c44b062c091bdaed0ab54ac632371f/Data/ml-1m.train.rating
    checksum: git:31ba384fd58dac8fbd09d2dfc6616431f3563ab5
    other_copies:
      sha256:d0d5027b3f9468eacebab8514330d7ac9894a2a8e7ce63d0c7fa0e5b38556024: is rebuilt, without timestamps
  ml-1m.test.rating:
    url: https://raw.githubusercontent.com/hexiangnan/neural_collaborative_filtering/4aab159e81c44b062c091bdaed0ab54ac632371f/Data/ml-1m.test.rating
    checksum: sha256:231ae11eb060b643a8c58c063cd17ffc743b54f569afb073d1abb6cf126b88b5
  ml-1m.test.negative:
    url: https://raw.githubusercontent.com/hexiangnan/neural_collaborative_filtering/4aab159e81c44b062c091bdaed0ab54ac632371f/Data/ml-1m.test.negative
    checksum: sha256:127853228a76b7d21c0481e8ef8d00dd009cd5c88670dbdd9e9debfdb9f93de4
protocol:
  dataset: {header: false, columns: {user: 0, item: 1}, ignore: [2]}
  split: {method: given, train: ml-1m.train.rating, test: ml-1m.test.rating}
  candidates: {file: ml-1m.test.negative}
  metrics: [hit@10, ndcg@10]
notes:
  - For 156 users, one of the listed negatives is the test item. It is ranked once.
published:
  - {model: Popular, scores: {hit@10: 0.4533, ndcg@10: 0.2542}, source: github.com/MaurizioFD/RecSys2019_DeepLearning_Evaluation}
  - {model: ItemKNN, scores: {hit@10: 0.6694, ndcg@10: 0.3979}, source: github.com/MaurizioFD/RecSys2019_DeepLearning_Evaluation}
  - {model: RP3beta, scores: {hit@10: 0.6758, ndcg@10: 0.4011}, source: github.com/MaurizioFD/RecSys2019_DeepLearning_Evaluation}
  - {model: NeuMF, scores: {hit@10: 0.7093, ndcg@10: 0.4349}, source: github.com/MaurizioFD/RecSys2019_DeepLearning_Evaluation}
  - {model: SLIM, scores: {hit@10: 0.7162, ndcg@10: 0.4468}, source: github.com/MaurizioFD/RecSys2019_DeepLearning_Evaluation}
  - {model: EASE, scores: {hit@10: 0.7192, ndcg@10: 0.4494}, source: github.com/MaurizioFD/RecSys2019_DeepLearning_Evaluation}
  - {model: iALS, scores: {hit@10: 0.7310, ndcg@10: 0.4521}, source: github.com/tohtsky/irspack}
