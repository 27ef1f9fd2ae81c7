"""A complete adapter for a library: `recarena adapter check examples/cornac_bpr.py:CornacBPR`."""

import numpy as np

from recarena_adapters import FactorAdapter, Factors, Pairs, Range, Train, param


class CornacBPR(FactorAdapter):
    """Bayesian personalised ranking, as Cornac implements it."""

    requires = ("cornac==3.4.0",)
    imports = ("cornac",)
    algorithm = "BPR"
    citation = "Salah, Truong and Lauw (2020). Cornac. JMLR 21(95)."

    k: int = param(32, Range(8, 128, log=True), at_least=1)
    max_iter: int = param(100, at_least=1)
    learning_rate: float = param(0.02, Range(0.005, 0.1, log=True))
    lambda_reg: float = param(0.01, Range(0.001, 0.1, log=True))

    def factorise(self, train: Train) -> Factors:
        from cornac.data import Dataset
        from cornac.models import BPR

        # recarena's ids are already dense indices, so Cornac's id maps are the identity.
        users, items = ({n: n for n in range(size)} for size in (train.n_users, train.n_items))
        rows = (train.users, train.items, np.ones(len(train)))
        data = Dataset(train.n_users, train.n_items, users, items, rows)
        params = {name: getattr(self, name) for name in self.parameters}
        self._model = model = BPR(**params, seed=train.seed).fit(data)
        no_bias = np.zeros(train.n_users)
        return Factors.biased(model.u_factors, model.i_factors, no_bias, model.i_biases)

    def library_scores(self, pairs: Pairs) -> np.ndarray:
        """Return Cornac's own scores, for the conformance suite to compare with. Optional."""
        ids = zip(pairs.users, pairs.items, strict=True)
        return np.array([self._model.score(user, item) for user, item in ids])
