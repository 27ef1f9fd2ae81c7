description: Reviews by 31,668 users of 38,048 businesses, in LightGCN's split. All items are ranked.
terms: From Yelp's 2018 data set challenge, whose terms allow academic use only. Cite it.
citation: >-
  He, Deng, Wang, Li, Zhang and Wang (2020). LightGCN: Simplifying and Powering Graph Convolution
  Network for Recommendation. SIGIR.
files:
  train.txt:
    url: https://raw.githubusercontent.com/kuandeng/LightGCN/b067ec05f16a24e0e1efe63cd82385f0c469af20/Data/yelp2018/train.txt
    checksum: sha256:1e9568725a9e833d0ac3bae01c94cd95367f73b3bb6104fd26b5f65ea5054093
  test.txt:
    url: https://raw.githubusercontent.com/kuandeng/LightGCN/b067ec05f16a24e0e1efe63cd82385f0c469af20/Data/yelp2018/test.txt
    checksum: sha256:9cd9b37926cd1447a06625ffa7914527573fb097c10cb0bbdb1d1b8ded3742fe
protocol:
  dataset: {layout: adjacency}
  split: {method: given, train: train.txt, test: test.txt}
  metrics: [recall@20, ndcg@20]
notes:
  - >-
    There is no validation file, and BSL, EGCF and SimpleX chose their epoch on the test rows. Here models
    are tuned on a part of the training file, and then refitted on all of it.
published:
  - {model: MF-BPR, scores: {recall@20: 0.0576, ndcg@20: 0.0468}, source: github.com/reczoo/BARS}
  - {model: Mult-VAE, scores: {recall@20: 0.0584, ndcg@20: 0.0450}, source: github.com/reczoo/BARS, second_hand: true}
  - {model: LightGCN, scores: {recall@20: 0.0637, ndcg@20: 0.0524}, source: github.com/kuandeng/LightGCN}
  - {model: ItemKNN, scores: {recall@20: 0.0639, ndcg@20: 0.0531}, source: github.com/reczoo/BARS}
  - {model: SLIM, scores: {recall@20: 0.0646, ndcg@20: 0.0541}, source: github.com/reczoo/BARS}
  - {model: EASE, scores: {recall@20: 0.0657, ndcg@20: 0.0552}, source: github.com/reczoo/BARS}
  - {model: GF-CF, scores: {recall@20: 0.0697, ndcg@20: 0.0571}, source: github.com/reczoo/BARS, second_hand: true}
  - {model: SimpleX, scores: {recall@20: 0.0701, ndcg@20: 0.0575}, source: github.com/reczoo/BARS}
  - {model: BSPM, scores: {recall@20: 0.0720, ndcg@20: 0.0593}, source: Choi et al. (2023), second_hand: true}
  - {model: NESCL, scores: {recall@20: 0.0743, ndcg@20: 0.0611}, source: Sun et al. (2023), second_hand: true}
  - {model: LightGCN + BSL, scores: {recall@20: 0.0744, ndcg@20: 0.0617}, source: github.com/junkangwu/BSL}
  - {model: DirectAU, scores: {recall@20: 0.0695, ndcg@20: 0.0583}, source: github.com/Coder-Yu/SELFRec}
  - {model: SimGCL, scores: {recall@20: 0.0721, ndcg@20: 0.0601}, source: github.com/Coder-Yu/SELFRec}
  - {model: XSimGCL, scores: {recall@20: 0.0723, ndcg@20: 0.0604}, source: github.com/Coder-Yu/SELFRec}
  - {model: EGCF, scores: {recall@20: 0.0749, ndcg@20: 0.0619}, source: github.com/BlueGhostYi/ID-GRec}
