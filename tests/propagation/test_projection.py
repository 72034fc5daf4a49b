import itertools
import math

from shardpass.sharding.axes import common_prefix, prefix_clear_of
from shardpass.sharding.layout import Axis
from shardpass.sharding.projection import project, unproject

X, Y, Z = Axis("x", 1, 4), Axis("y", 1, 3), Axis("z", 1, 2)
X_MAJOR, X_MINOR = Axis("x", 1, 2), Axis("x", 2, 2)


def test_an_axis_is_split_between_factors():
    assert project([(X,)], ((0, 1),), [2, 4]).axes == {0: (X_MAJOR,), 1: (X_MINOR,)}


def test_axes_that_do_not_divide_a_major_factor_overflow():
    assert project([(Z, Y)], ((0, 1),), [4, 3]) == ({0: (Z,), 1: ()}, {0: (Y,)})


def test_a_minor_factor_is_dropped_unless_the_major_one_is_full():
    assert unproject([(Z,), (Y,)], ((0, 1),), [4, 3]) == ((Z,),)


def test_projection_loses_nothing():
    lists = [axes for count in range(4) for axes in itertools.permutations([X, Y, Z], count)]
    for sizes, axes in itertools.product(itertools.product([2, 3, 4, 6], repeat=3), lists):
        factors, overflow = project([axes], ((0, 1, 2),), sizes)
        assert all(sizes[major] % math.prod(axis.size for axis in factors[major]) == 0 for major in (0, 1))
        assert unproject(factors, ((0, 1, 2),), sizes, overflow) == (axes,)


def test_prefixes_end_inside_an_axis():
    assert common_prefix((Y, X), (Y, X_MAJOR, Z)) == (Y, X_MAJOR)
    assert prefix_clear_of((Y, X, Z), [X_MINOR]) == (Y, X_MAJOR)


def test_an_axis_of_size_one_overlaps_itself():
    assert prefix_clear_of((Y, Axis("unit", 1, 1)), [Axis("unit", 1, 1)]) == (Y,)


def test_parts_from_different_cuts_of_an_axis_do_not_mix():
    assert prefix_clear_of((Axis("w", 1, 2),), [Axis("w", 3, 2)]) == ()
