import numpy as np
import pytest

from matrices import build_train, draw_sparse_mask, fit_and_score
from recarena_adapters import Unsuited
from recarena_adapters.native.baselines import Recent

SEEN = draw_sparse_mask((50, 20), 0.5)
DAYS = np.random.default_rng(1).permutation(SEEN.size).reshape(SEEN.shape)
DAYS_DESCENDING = np.sort(DAYS[SEEN])[::-1]


@pytest.mark.parametrize(
    ("params", "first_day"),
    [
        ({"share": 0.1}, DAYS_DESCENDING[int(0.1 * (len(DAYS_DESCENDING) - 1))]),
        ({"share": 1}, 0),
        ({"share": 0}, DAYS_DESCENDING[0]),
        ({"days": 70}, DAYS_DESCENDING[0] - 70),
    ],
)
def test_items_rank_by_window_count_then_total_count(params, first_day):
    scores = fit_and_score(Recent(**params), build_train(SEEN, times=1.5e9 + 86_400 * DAYS))
    window_counts = (SEEN & (first_day <= DAYS)).sum(axis=0)
    total_counts = SEEN.sum(axis=0)
    assert (np.argsort(scores, kind="stable") == np.lexsort([total_counts, window_counts])).all()
    assert (np.floor(scores) == window_counts).all()


def test_fit_rejects_data_without_times():
    with pytest.raises(Unsuited, match="times"):
        Recent().fit(build_train(SEEN))


def test_share_above_one_is_rejected():
    with pytest.raises(ValueError, match="at most 1"):
        Recent(share=30)
