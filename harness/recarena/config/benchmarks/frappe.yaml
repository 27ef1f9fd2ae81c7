description: Whether a user opened a mobile app, in eight fields of context, with two negatives for each use.
terms: Frappe is for research only. Cite it, and do not pass it on.
citation: >-
  Baltrunas, Church, Karatzoglou and Oliver (2015). Frappe: Understanding the Usage and Perception
  of Mobile App Recommendations In-The-Wild. arXiv:1505.03014. The split is that of Cheng, Shen and
  Huang (2020), AAAI.
files:
  train.libsvm:
    url: https://raw.githubusercontent.com/WeiyuCheng/AFN-AAAI-20/25d7bd995bd0a3c71f562b3d332a0628c3b30d28/data/frappe/train.libsvm
    checksum: git:6a5db57f39284d4b6b2fe36be26e7b833536de6a
    other_copies:
      sha256:8ef3b15954db9c8a77d6fc9a20a52776807f7ac45afcc831dcacce40915c8968: has its negatives redrawn
  valid.libsvm:
    url: https://raw.githubusercontent.com/WeiyuCheng/AFN-AAAI-20/25d7bd995bd0a3c71f562b3d332a0628c3b30d28/data/frappe/valid.libsvm
    checksum: sha256:fc9de537bfb9aacca043730cfa7e7878c3a8b49781bbe66a35dd27d6bad7bd29
  test.libsvm:
    url: https://raw.githubusercontent.com/WeiyuCheng/AFN-AAAI-20/25d7bd995bd0a3c71f562b3d332a0628c3b30d28/data/frappe/test.libsvm
    checksum: sha256:20d3d26705874eea94bcc416dc2e266d4558cc5fba25526fd46807d316b16fd7
protocol:
  dataset: {layout: libsvm}
  split: {method: given, train: train.libsvm, validation: valid.libsvm, test: test.libsvm}
  refit: false
  metrics: [roc_auc, logloss]
published:
  - {model: LR, scores: {roc_auc: 0.9356, logloss: 0.3076}, source: github.com/reczoo/BARS}
  - {model: FM, scores: {roc_auc: 0.9671, logloss: 0.2065}, source: github.com/reczoo/BARS}
  - {model: FFM, scores: {roc_auc: 0.9786, logloss: 0.1860}, source: github.com/reczoo/BARS}
  - {model: NFM, scores: {roc_auc: 0.9804, logloss: 0.2058}, source: github.com/reczoo/BARS}
  - {model: DCN, scores: {roc_auc: 0.9839, logloss: 0.1527}, source: github.com/reczoo/BARS}
  - {model: DeepFM, scores: {roc_auc: 0.9842, logloss: 0.1482}, source: github.com/reczoo/BARS}
  - {model: FinalMLP, scores: {roc_auc: 0.9861, logloss: 0.1484}, source: github.com/reczoo/BARS}
  - {model: QNN, scores: {roc_auc: 0.9863}, source: github.com/salmon1802/QNN}
  - {model: Wukong, scores: {roc_auc: 0.9868}, source: the Wukong paper, second_hand: true}
