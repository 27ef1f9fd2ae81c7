# A real shop's last four weeks, one by one, with repeat purchases.
data_source: >-
  Online Retail (Chen, Sain and Guo, 2012), at https://archive.ics.uci.edu/dataset/352/online+retail.
  Save its sheet as CSV, and compress that with xz.
dataset:
  path: data/online-retail.csv.xz
  columns: {user: CustomerID, item: StockCode, count: Quantity, time: InvoiceDate, value: UnitPrice}
filter: {min_user: 2}
split: {method: temporal, windows: 4, days: 7}
metrics: [ndcg@10, recall@10, precision@10, coverage@10, revenue@10]
notes: >-
  The stack's weighting of users was chosen on validation rows of this data, after its test scores
  had been seen.
models:
  - native.stack
  - native.buy_again
  - native.tifu_knn
  - native.ease
  - native.rp3beta
  - implicit.item_knn
  - native.sequential_rules
  - native.recent
  - native.popular
