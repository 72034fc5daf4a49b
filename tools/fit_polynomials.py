"""Prints the coefficients in shardpass/codegen/cpu/elementary.py.

Each polynomial minimises the largest relative error of the function that is built from it. Lawson's
iteration finds it: weighted least squares, with more weight each round where the error is large.
"""

import math

import numpy as np

erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)


def fit(variable, wanted, sensitivity, terms):
    """`sensitivity` is the function's relative error for each unit of error in the polynomial."""
    basis = np.vander(variable, terms, increasing=True) * sensitivity[:, None]
    wanted, weights = wanted * sensitivity, np.ones(len(variable))
    for _ in range(300):
        root = np.sqrt(weights)
        coefficients = np.linalg.lstsq(basis * root[:, None], wanted * root)[0]
        weights *= np.abs(basis @ coefficients - wanted)
        weights /= weights.sum()
    return coefficients


def polynomials():
    x = np.linspace(1e-3, math.pi / 2 + 1e-3, 2000)
    yield "_SINE", fit(x**2, (np.sin(x) - x) / x**3, x**3 / np.sin(x), 4)
    x = np.linspace(1e-3, 1, 2000)
    yield "_ERF", fit(x**2, erf(x) / x - 1, x / erf(x), 7)
    yield "_ARCTANGENT", fit(x**2, (np.arctan(x) - x) / x**3, x**3 / np.arctan(x), 8)
    x = np.linspace(1, 4, 2000)
    yield "_LOG_ERFC", fit(x - 1, np.log(erfc(x)), erfc(x) / erf(x), 7)


if __name__ == "__main__":
    for name, coefficients in polynomials():
        print(f"{name} = ({', '.join(str(np.float32(c)) for c in coefficients)})")
