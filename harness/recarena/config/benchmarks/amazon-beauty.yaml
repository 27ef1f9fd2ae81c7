description: Each user's next review among 12,101 beauty products, in S3-Rec's file. All items are ranked.
terms: Amazon reviews collected by Julian McAuley's group, published for research. Cite it.
citation: >-
  Zhou et al. (2020). S3-Rec: Self-Supervised Learning for Sequential Recommendation with Mutual
  Information Maximization. CIKM. The data is from McAuley, Targett, Shi and van den Hengel (2015),
  SIGIR.
files:
  Beauty.txt:
    url: https://raw.githubusercontent.com/RUCAIBox/CIKM2020-S3Rec/2a81540ae18615d88ef88227b0c066e5b74781e5/data/Beauty.txt
    checksum: sha256:226cce9c3105299ca0db9615d7d3fb32b3175e90da43100ae352599f0f0107b8
protocol:
  dataset: {path: Beauty.txt, layout: adjacency, ordered: true}
  split: leave_one_out
  refit: false
  repeat_items: false
  metrics: [hit@10, ndcg@10]
  rank_by: ndcg@10
published:
  - {model: Popular, scores: {hit@10: 0.0152, ndcg@10: 0.0068}, source: github.com/RUCAIBox/CIKM2020-S3Rec}
  - {model: GRU4Rec, scores: {hit@10: 0.0283, ndcg@10: 0.0137}, source: github.com/RUCAIBox/CIKM2020-S3Rec}
  - {model: BERT4Rec, scores: {hit@10: 0.0347, ndcg@10: 0.0170}, source: github.com/RUCAIBox/CIKM2020-S3Rec}
  - {model: SASRec (binary loss), scores: {hit@10: 0.0605, ndcg@10: 0.0318}, source: github.com/RUCAIBox/CIKM2020-S3Rec}
  - {model: TIGER, scores: {hit@10: 0.0648, ndcg@10: 0.0384}, source: Rajput et al. (2023), second_hand: true}
  - {model: HSTU, scores: {hit@10: 0.0788, ndcg@10: 0.0439}, source: github.com/blondered/transformer_benchmark}
  - {model: eSASRec, scores: {hit@10: 0.0928, ndcg@10: 0.0523}, source: github.com/blondered/transformer_benchmark}
  - {model: SASRec (softmax), scores: {hit@10: 0.0921, ndcg@10: 0.0531}, source: github.com/blondered/transformer_benchmark}
  - {model: ICSRec, scores: {hit@10: 0.0959, ndcg@10: 0.0578}, source: github.com/QinHsiu/ICSRec}
  - {model: BSARec, scores: {hit@10: 0.1008, ndcg@10: 0.0611}, source: github.com/yehjin-shin/BSARec}
  - {model: WPGRec, scores: {hit@10: 0.1197, ndcg@10: 0.0742}, source: "SIGIR 2026, with no code", second_hand: true}
  - {model: P5 (OpenP5), scores: {ndcg@10: 0.0389}, source: OpenP5, second_hand: true}
  - model: Sequential rules
    scores: {ndcg@10: 0.0605}
    source: github.com/spotify-research/sequential-capacity-probes
    difference: it trains on the validation item
  - model: PCTM
    scores: {hit@10: 0.0998, ndcg@10: 0.0635}
    source: github.com/spotify-research/sequential-capacity-probes
    difference: it trains on the validation item
