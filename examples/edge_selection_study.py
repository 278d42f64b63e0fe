"""Compare the rules that choose GLasso's edges, by their Jaccard error on simulated graphs.

Run from the checkout: python -m examples.edge_selection_study
"""

import argparse

import numpy as np
import pandas as pd

import cvxtopo as ct
from cvxtopo import simulate
from cvxtopo.metrics import jaccard_error
from cvxtopo.selection import run_many

N_NODES = 42
SAMPLE_COUNTS = (100, 1000)
Z_THRESHOLD = 3


def with_signed_weights(adjacency: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    links = np.triu(adjacency * rng.uniform(0.3, 1, adjacency.shape) * rng.choice([-1, 1], adjacency.shape))
    links += links.T
    return links + (0.15 - np.linalg.eigvalsh(links)[0]) * np.eye(len(links))


def stars(size: int) -> np.ndarray:
    nodes = np.arange(N_NODES)
    links = (nodes[:, None] == nodes - nodes % size) & (nodes % size > 0)
    return (links | links.T).astype(float)


FAMILIES = {
    "grid, eps 0.1": lambda rng: simulate.laplacian_precision(simulate.grid(6, 7), 0.1),
    "grid, eps 0.001": lambda rng: simulate.laplacian_precision(simulate.grid(6, 7), 0.001),
    "random": lambda rng: simulate.laplacian_precision(simulate.erdos_renyi(N_NODES, 0.15, random_state=rng)),
    "random, signed": lambda rng: with_signed_weights(
        simulate.erdos_renyi(N_NODES, 0.1, random_state=rng), rng
    ),
    "hubs, signed": lambda rng: with_signed_weights(stars(14), rng),
}


def debiased_edges(K: np.ndarray, R: np.ndarray, n_samples: int) -> np.ndarray:
    deviation = np.sqrt((np.outer(K.diagonal(), K.diagonal()) + K**2) / n_samples)
    return np.abs(2 * K - K @ R @ K) > Z_THRESHOLD * deviation


def trial(task: tuple[str, int, int]) -> dict[str, object]:
    family, n_samples, seed = task
    rng = np.random.default_rng([seed, n_samples])
    truth = FAMILIES[family](rng)
    X = simulate.observe(truth, np.arange(N_NODES), n_samples, random_state=rng).X
    X /= X.std(axis=0)
    found = {
        rule: ct.GLasso(selection=rule).fit(X).precision_ for rule in ("auto", "ebic", "cv", "stability")
    }
    K = ct.GLasso(np.sqrt(np.log(N_NODES) / n_samples) / 2).fit(X).precision_
    found["debiased z-test"] = debiased_edges(K, np.corrcoef(X.T), n_samples)
    errors = {rule: jaccard_error(estimate, truth) for rule, estimate in found.items()}
    path = ct.GLasso().fit_path(X, np.geomspace(0.99, 0.005, 30))
    errors["best alpha, given the truth"] = min(jaccard_error(fit.precision_, truth) for fit in path)
    return {"graph": family, "samples": n_samples, **errors}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    tasks = [(family, n, seed) for family in FAMILIES for n in SAMPLE_COUNTS for seed in range(options.seeds)]
    trials = pd.DataFrame(run_many(trial, tasks, n_jobs=options.jobs, label="trials"))
    means = trials.groupby(["graph", "samples"], sort=False).mean()
    print(means.round(2).to_string())
    print(f"\nmean\n{means.mean().round(2).to_string()}")


if __name__ == "__main__":
    main()
