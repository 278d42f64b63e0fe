import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import cvxtopo as ct

NAMES = ["<b>rain</b>", "soil", "crop"]
X = pd.DataFrame(
    ct.simulate.sem_data([[0, 0, 0], [0.8, 0, 0], [0, 0.6, 0]], 10, 300, random_state=0).X, columns=NAMES
)


@pytest.mark.parametrize(
    ("make", "before"), [(ct.GLasso, "GLasso()"), (lambda: ct.JDSEM(window=300), "JDSEM(window=300)")]
)
def test_a_fitted_estimator_shows_its_summary_and_edges(make, before):
    estimator = make()
    assert repr(estimator) == before == estimator._repr_mimebundle_()["text/plain"]
    shown = estimator.fit(X)._repr_mimebundle_()
    assert "directed edges among 3 nodes; converged" in shown["text/plain"]
    assert "<b>rain</b>" in shown["text/plain"]
    assert "&lt;b&gt;rain&lt;/b&gt;" in shown["text/html"]
    assert "<b>rain" not in shown["text/html"]
    assert before in repr(make_pipeline(estimator))
