"""Ground truth for other solvers: checks, corpora, diagnosis and exchange files."""
