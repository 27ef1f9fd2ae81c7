description: Each customer's next basket in a grocery's log. Repeat purchases count.
terms: Published for research, with no licence. Cite it.
citation: >-
  Li, Jullien, Ariannezhad and de Rijke (2023). A Next Basket Recommendation Reality Check.
  ACM TOIS 41(4).
files:
  tafeng_history.json:
    url: https://raw.githubusercontent.com/liming-7/A-Next-Basket-Recommendation-Reality-Check/ca1a58e84189998f971c0b781541d9101ec094f1/jsondata/tafeng_history.json
    checksum: sha256:86f48475b8c7d234a332258570d2b1119014ffb18d36ce7e725c1365e06e6237
  tafeng_future.json:
    url: https://raw.githubusercontent.com/liming-7/A-Next-Basket-Recommendation-Reality-Check/ca1a58e84189998f971c0b781541d9101ec094f1/jsondata/tafeng_future.json
    checksum: sha256:9151705916944facbe704b29072ee0ba6968c338d1156cc544c4ab9ce2e7b794
protocol:
  dataset: {layout: baskets}
  split: {method: given, train: tafeng_history.json, test: tafeng_future.json}
  repeat_items: true
  metrics: [recall@10]
notes:
  - The paper's NDCG has another definition, and is left out.
published:
  - model: Personal frequency
    scores: {recall@10: 0.1211}
    source: Li et al. (2023)
    second_hand: true
    difference: &sample it is tested on an unpublished sample of the customers
  - {model: TIFU-KNN, scores: {recall@10: 0.1251}, source: Li et al. (2023), second_hand: true, difference: *sample}
  - {model: DNNTSP, scores: {recall@10: 0.1526}, source: Li et al. (2023), second_hand: true, difference: *sample}
