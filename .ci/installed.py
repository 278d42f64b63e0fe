"""Run the main jobs from an installed wheel, outside the checkout."""

import subprocess
import sys
from pathlib import Path

import cvxtopo as ct

assert Path(ct.__file__).is_relative_to(sys.prefix), ct.__file__
assert Path(ct.__file__).with_name("py.typed").exists()


def cvxtopo(arguments):
    command = [Path(sys.executable).with_name("cvxtopo"), *arguments.split()]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


cvxtopo("simulate plant.csv")
assert "valve,flow," in cvxtopo("directed plant.csv --segment-column condition --plot plant.png")
assert Path("plant.png").stat().st_size > 0

for kind in (ct.RowLasso, ct.RowRobust, ct.LatentPrecision, ct.DiLatStep):
    problem = ct.corpus(kind)[0].problem
    assert ct.check(problem, ct.solve(problem, "admm").values).status == "pass"
    assert ct.solve(ct.model(problem)).converged

chain = ct.simulate.subgraph_data(ct.simulate.grid(8, 1), 6, n_samples=4000, random_state=0)
for estimator in (ct.GLasso(), ct.DiLatGGM(chain.theta2)):
    assert ct.metrics.jaccard_error(estimator.fit(chain.X).sparse_precision_, chain.C) < 0.4

data = ct.simulate.sem_data(ct.simulate.random_dag(6, random_state=0), random_state=0)
for estimator in (ct.JDSEM(), ct.CPSEM()):
    assert ct.metrics.nmse(estimator.fit(data.X, segments=data.segments).A_, data.A) < 0.2
print("The installed wheel runs its main jobs.")
