description: Each user's next film in MovieLens 1M, as SASRec's authors prepared it. All items are ranked.
terms: >-
  MovieLens is for research. Cite it, and imply no endorsement by GroupLens. Commercial use, and
  passing it on, need GroupLens' permission.
citation: >-
  Kang and McAuley (2018). Self-Attentive Sequential Recommendation. ICDM. The data is from Harper
  and Konstan (2015), ACM TiiS 5(4).
files:
  ml-1m.txt:
    url: https://raw.githubusercontent.com/kang205/SASRec/e3738967fddab206d6eeb4fda433e7a7034dd8b1/data/ml-1m.txt
    checksum: sha256:b725f3acb3986fe3130bffd1e77a74d182a1f51799567a236dbd60270f95b0a2
protocol:
  dataset: {path: ml-1m.txt, header: false, columns: {user: 0, item: 1}, ordered: true}
  split: leave_one_out
  refit: false
  repeat_items: false
  metrics: [hit@10, ndcg@10]
  rank_by: ndcg@10
notes:
  - >-
    ICSRec used its own copy of the file, whose order of ties was not checked. WPGRec and HyenaRec
    report the same numbers of users, items and rows.
published:
  - {model: SASRec (binary loss), scores: {hit@10: 0.2500, ndcg@10: 0.1341}, source: github.com/antklen/sasrec-bert4rec-recsys23}
  - {model: BERT4Rec, scores: {hit@10: 0.2843, ndcg@10: 0.1537}, source: github.com/antklen/sasrec-bert4rec-recsys23}
  - {model: gSASRec, scores: {hit@10: 0.3003, ndcg@10: 0.1726}, source: github.com/asash/gSASRec-pytorch}
  - {model: SASRec (softmax), scores: {hit@10: 0.3159, ndcg@10: 0.1857}, source: github.com/antklen/sasrec-bert4rec-recsys23}
  - {model: HyenaRec, scores: {ndcg@10: 0.2001}, source: the HyenaRec paper, second_hand: true}
  - {model: WPGRec, scores: {hit@10: 0.3542, ndcg@10: 0.2004}, source: "SIGIR 2026, with no code", second_hand: true}
  - {model: ICSRec, scores: {hit@10: 0.3369, ndcg@10: 0.2007}, source: github.com/QinHsiu/ICSRec}
  - model: FuXi-beta-large
    scores: {hit@10: 0.3428, ndcg@10: 0.1947}
    source: github.com/USTC-StarTeam/FuXi-beta
    difference: &unfiltered it uses the unfiltered data with times, where a quarter of the test items differ
  - model: HSTU-large + MoL
    scores: {hit@10: 0.3412, ndcg@10: 0.1979}
    source: github.com/bailuding/rails
    difference: *unfiltered
  - model: HSTU-large
    scores: {hit@10: 0.3642, ndcg@10: 0.2164}
    source: RecTools' HSTU tutorial
    difference: *unfiltered
