description: Check-ins of 29,858 users at 40,981 places, in LightGCN's split. All items are ranked.
terms: Published for research, with no licence. Cite it.
citation: >-
  He, Deng, Wang, Li, Zhang and Wang (2020). LightGCN: Simplifying and Powering Graph Convolution
  Network for Recommendation. SIGIR. The data is from Cho, Myers and Leskovec (2011), KDD.
files:
  train.txt:
    url: https://raw.githubusercontent.com/kuandeng/LightGCN/b067ec05f16a24e0e1efe63cd82385f0c469af20/Data/gowalla/train.txt
    checksum: sha256:7244696fdeb23911319cf7b689f2e15a3c4c92549c873a5677b44e3f13cc3e62
  test.txt:
    url: https://raw.githubusercontent.com/kuandeng/LightGCN/b067ec05f16a24e0e1efe63cd82385f0c469af20/Data/gowalla/test.txt
    checksum: sha256:099a2a73924e4b754dc6efd730d764f492321b53c38eb93298850c83acf57be3
protocol:
  dataset: {layout: adjacency}
  split: {method: given, train: train.txt, test: test.txt}
  metrics: [recall@20, ndcg@20]
notes:
  - >-
    There is no validation file, and BSL and SimpleX chose their epoch on the test rows. Here models
    are tuned on a part of the training file, and then refitted on all of it.
published:
  - {model: ItemKNN, scores: {recall@20: 0.1570, ndcg@20: 0.1214}, source: github.com/reczoo/BARS}
  - {model: MF-BPR, scores: {recall@20: 0.1627, ndcg@20: 0.1378}, source: github.com/reczoo/BARS}
  - {model: Mult-VAE, scores: {recall@20: 0.1641, ndcg@20: 0.1335}, source: github.com/reczoo/BARS, second_hand: true}
  - {model: SLIM, scores: {recall@20: 0.1699, ndcg@20: 0.1382}, source: github.com/reczoo/BARS}
  - {model: EASE, scores: {recall@20: 0.1765, ndcg@20: 0.1467}, source: github.com/reczoo/BARS}
  - {model: LightGCN, scores: {recall@20: 0.1824, ndcg@20: 0.1554}, source: github.com/kuandeng/LightGCN}
  - {model: GF-CF, scores: {recall@20: 0.1849, ndcg@20: 0.1518}, source: github.com/reczoo/BARS, second_hand: true}
  - {model: SimpleX, scores: {recall@20: 0.1872, ndcg@20: 0.1557}, source: github.com/reczoo/BARS}
  - {model: LightGCN + BSL, scores: {recall@20: 0.1892, ndcg@20: 0.1590}, source: github.com/junkangwu/BSL}
  - {model: NESCL, scores: {recall@20: 0.1917, ndcg@20: 0.1617}, source: github.com/PeiJieSun/NESCL}
  - {model: BSPM, scores: {recall@20: 0.1920, ndcg@20: 0.1597}, source: Choi et al. (2023), second_hand: true}
  - {model: ChebyCF, scores: {recall@20: 0.1941, ndcg@20: 0.1616}, source: github.com/chanwoo0806/ChebyCF}
  - {model: SaD, scores: {recall@20: 0.1969, ndcg@20: 0.1652}, source: ACM TOIS 2026, second_hand: true}
