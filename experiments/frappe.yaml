# Clicks in context on Frappe, beside the published figures.
benchmark: frappe
models:
  - xlearn.linear
  - xlearn.fm
  - xlearn.ffm
  - lightgbm.gbdt
  - native.click_rate
