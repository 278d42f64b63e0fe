"""What every estimator shows of itself: a summary, at a prompt and in a notebook."""

from html import escape
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from cvxtopo.graph import Graph
from cvxtopo.names import counted


class GraphEstimator(BaseEstimator):
    """Before a fit it prints like any scikit-learn estimator; afterwards, its summary and strongest edges."""

    graph_: Graph
    converged_: bool
    n_iter_: int
    _notes: tuple[str, ...]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "graph_")

    def summary(self) -> str:
        """A few lines on the data, the model that was fitted and how far to trust it."""
        check_is_fitted(self)
        graph, ending = self.graph_, "converged" if self.converged_ else "did NOT converge"
        edges = counted(len(graph.edges), "directed edge" if graph.directed else "undirected edge")
        headline = (
            f"{type(self).__name__}: {edges} among {counted(len(graph.nodes), 'node')}; "
            f"{ending} in {counted(self.n_iter_, 'iteration')}."
        )
        return "\n".join([headline, *self._notes])

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        if not self.__sklearn_is_fitted__():
            return str(super().__repr__(N_CHAR_MAX))
        return f"{self.summary()}\n\n{self.graph_!r}"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return dict(super()._repr_mimebundle_(**options))
        summary = f'<pre style="white-space: pre-wrap">{escape(self.summary())}</pre>'
        return {"text/plain": repr(self), "text/html": summary + self.graph_._repr_html_()}
