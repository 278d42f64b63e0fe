import numpy as np

from cvxtopo.fast.anderson import Anderson


def test_a_slow_linear_iteration_ends_in_about_as_many_steps_as_it_has_rates():
    rates, target = np.array([[1e-3, 1e-2], [0.1, 0.9]]), np.array([[1.0, 2], [3, 4]])
    x, anderson = np.zeros((2, 2)), Anderson(tolerated_growth=np.inf)
    for _ in range(12):
        x = anderson.advance(x, rates * (target - x))
    assert np.abs(x - target).max() < 1e-6


def test_an_extrapolation_that_lengthens_the_step_is_undone():
    anderson = Anderson()
    first = anderson.advance(np.zeros(1), np.array([1.0]))
    extrapolated = anderson.advance(first, np.array([0.9]))
    assert extrapolated > 9
    assert anderson.advance(extrapolated, np.array([50.0])) == 1.9
