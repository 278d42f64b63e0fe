"""How accurate LikelihoodSEM is with its default settings, beside its peers.

    python -m examples.benchmarks.directed_accuracy [--data FOLDER] [--only STUDY ...] [--seeds N]

FOLDER holds netsim2.csv, feedback5.csv and sachs.csv, each with a column `condition`, and for each a
NAME_edges.csv with the columns source and target. Simulated figures are medians over the seeds.
"""

import argparse
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import cvxtopo as ct
from cvxtopo import simulate
from cvxtopo.metrics import average_precision, edge_f1, nmse
from examples.benchmarks import directed_peers as peers

N_SEGMENTS = 10
# An edge is well detected if its true weight is this many standard errors.
WELL_DETECTED = 6

# name: (graph, segment length, number of anchored nodes)
MAIN = {
    "Kronecker 64, 10 × 200": (simulate.kronecker_graph, 200, 5),
    "Kronecker 64, 10 × 1000": (simulate.kronecker_graph, 1000, 5),
    "6 out-links 64, 10 × 1000": (partial(simulate.sparse_random_graph, 64), 1000, 5),
}
FAMILIES = {
    f"{name} {size}, 10 × {length}": (partial(graph, size), length, 0)
    for name, graph in [
        ("acyclic", simulate.random_dag),
        ("hubs", simulate.hub_graph),
        ("6 out-links", simulate.sparse_random_graph),
    ]
    for size, length in [(10, 1000), (32, 200), (128, 1000), (256, 1000)]
}
SMALL_GRAPH = partial(simulate.sparse_random_graph, 20, 3)


def medians(trial, cases, seeds):
    rows = {
        name: pd.DataFrame([trial(case, np.random.default_rng(seed)) for seed in seeds]).median()
        for name, case in cases.items()
    }
    return pd.DataFrame(rows).T


def coverage(fit, truth):
    """The share of well-detected true edges whose 95% interval holds the true weight."""
    errors = fit.standard_errors_
    judged = (errors > 0) & (np.abs(truth) > WELL_DETECTED * errors)
    return np.mean(np.abs(fit.A_ - truth)[judged] <= 1.96 * errors[judged]) if judged.any() else np.nan


def clean_trial(case, rng):
    graph, length, n_anchors = case
    data = simulate.sem_data(graph(random_state=rng), N_SEGMENTS, length, random_state=rng)
    anchors = simulate.anchor_rows(data.A, range(n_anchors))
    fit = ct.LikelihoodSEM(anchors).fit(data.X, segments=data.segments)
    covariances = peers.segment_covariances(data.X, data.segments)
    ours = nmse(fit.A_, data.A)
    return {
        "NMSE": ours,
        "over told the edges": ours
        / nmse(peers.told_the_edges(covariances, length, data.A, anchors), data.A),
        "qndiag over ours": nmse(peers.qndiag(covariances), data.A) / ours,
        "F1": edge_f1(fit.A_, data.A),
        "coverage": coverage(fit, data.A),
    }


def nodes_from(inputs, data):
    return inputs @ np.linalg.inv(np.eye(len(data.A)) - data.A).T


def with_spikes(data, rng):
    return data.X + 30 * (rng.random(data.X.shape) < 0.002) * rng.choice([-1, 1], data.X.shape)


def with_polluted_segment(data, rng):
    return data.X + 3 * rng.standard_normal((len(data.X), 1)) * (data.segments == 0)[:, None]


def with_confounder(data, rng):
    hidden = rng.standard_normal((len(data.X), 2)) @ rng.normal(0, 0.5, (2, len(data.A)))
    return nodes_from(data.inputs + hidden, data)


def with_heavy_tails(data, rng):
    return nodes_from(data.inputs / np.sqrt(rng.chisquare(3, data.X.shape)), data)


def with_skew(data, rng):
    return nodes_from(rng.exponential(np.sqrt(data.input_variances[data.segments])), data)


def with_memory(data, _):
    return lfilter([0.6], [1, -0.8], data.X, axis=0)


DISTURBANCES = {
    "none": lambda data, _: data.X,
    "spikes of 30 in 0.2% of cells": with_spikes,
    "one polluted segment": with_polluted_segment,
    "two hidden confounders": with_confounder,
    "sensor noise of deviation 0.7": lambda data, rng: data.X + 0.7 * rng.standard_normal(data.X.shape),
    "Student inputs, 3 degrees": with_heavy_tails,
    "exponential inputs": with_skew,
    "serial correlation 0.8": with_memory,
}


def disturbed_trial(disturb, rng):
    data = simulate.sem_data(SMALL_GRAPH(random_state=rng), N_SEGMENTS, 1000, random_state=rng)
    X = disturb(data, rng)
    fit = ct.LikelihoodSEM().fit(X, segments=data.segments)
    ours = nmse(fit.A_, data.A)
    row = {
        "NMSE": ours,
        "over undisturbed": ours / nmse(ct.LikelihoodSEM().fit(data.X, segments=data.segments).A_, data.A),
        "qndiag over ours": nmse(peers.qndiag(peers.segment_covariances(X, data.segments)), data.A) / ours,
        "F1": edge_f1(fit.A_, data.A),
        "coverage": coverage(fit, data.A),
    }
    if disturb is with_spikes:
        row["RobustJDSEM over ours"] = nmse(ct.RobustJDSEM().fit(X, segments=data.segments).A_, data.A) / ours
    return row


def empty_graphs(seeds):
    def share(size, seed):
        data = simulate.sem_data(np.zeros((size, size)), N_SEGMENTS, 1000, random_state=seed)
        return np.count_nonzero(ct.LikelihoodSEM().fit(data.X, segments=data.segments).A_) / (size**2 - size)

    shares = {f"{size} nodes": 100 * np.mean([share(size, seed) for seed in seeds]) for size in (5, 20, 64)}
    return pd.Series(shares).to_frame("mean % of pairs with an edge")


def precision_of(fit, X, segments, truth):
    try:
        return average_precision(fit(X, segments), truth)
    except ct.NotIdentifiableError:
        return np.nan


def public_data(folder):
    """Average precision, with columns centred per condition and scaled by their pooled deviation.

    "raw" ranks the weights in the columns' own units instead. A blank means that the method refused the data.
    """

    def ours(**options):
        return lambda X, segments: ct.LikelihoodSEM(**options).fit(X, segments=segments).A_

    methods = {
        "LikelihoodSEM": ours(),
        "confounder=True": ours(confounder=True),
        'confounder="unweighted", robust=False, z_threshold=0': ours(
            confounder="unweighted", robust=False, z_threshold=0
        ),
        "qndiag": lambda X, segments: peers.qndiag(peers.segment_covariances(X, segments)),
        "uwedge": lambda X, segments: peers.uwedge(peers.segment_covariances(X, segments)),
        "partial correlation": lambda X, _: peers.partial_correlation(X),
    }
    if find_spec("lingam"):
        methods["DirectLiNGAM"] = lambda X, _: peers.direct_lingam(X)
    columns = {}
    for name in ("netsim2", "feedback5", "sachs"):
        table, edges = pd.read_csv(folder / f"{name}.csv"), pd.read_csv(folder / f"{name}_edges.csv")
        segments = table.pop("condition").to_numpy(dtype=str)
        table = table - table.groupby(segments).transform("mean")
        truth = np.zeros((table.shape[1],) * 2)
        truth[table.columns.get_indexer(edges["target"]), table.columns.get_indexer(edges["source"])] = 1
        for title, X in [(name, table / table.std()), (f"{name}, raw", table)]:
            columns[title] = {
                label: precision_of(fit, X.to_numpy(), segments, truth) for label, fit in methods.items()
            }
    return pd.DataFrame(columns)


def main():
    studies = {
        "main": partial(medians, clean_trial, MAIN),
        "families": partial(medians, clean_trial, FAMILIES),
        "disturbed": partial(medians, disturbed_trial, DISTURBANCES),
        "empty": empty_graphs,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--only", nargs="*", choices=studies, default=list(studies))
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ct.DataWarning)
    show = partial(pd.DataFrame.to_string, float_format="{:.3g}".format, na_rep="")
    for name in arguments.only:
        print(f"\n{name}\n{show(studies[name](range(arguments.seeds)))}", flush=True)
    if arguments.data:
        print(f"\naverage precision\n{show(public_data(arguments.data))}")


if __name__ == "__main__":
    main()
