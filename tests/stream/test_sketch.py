import doctest

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from yieldstream.stream.flags import filter as filter_module
from yieldstream.stream.flags import sketch as sketch_module
from yieldstream.stream.flags.sketch import RELATIVE_ERROR, Sketch, bucket_of

values = st.lists(st.floats(1e-3, 1e9) | st.sampled_from([4000.0, 4000.1, 1.0]), max_size=30)
steps = st.tuples(st.sampled_from(["add", "merge", "remove"]), values, st.integers(0, 99))


@given(st.lists(steps, max_size=15), st.floats(0, 1))
def test_the_error_bound_holds_through_adds_merges_and_removals(steps, share):
    sketch, groups = Sketch(), []
    for action, group, place in steps:
        if action == "remove":
            group = groups.pop(place % len(groups)) if groups else []
            sketch.remove_buckets(list(map(bucket_of, group)))
        elif action == "merge":
            groups.append(group)
            sketch.add_buckets(list(map(bucket_of, group)))
        else:
            groups.append(group)
            for value in group:
                sketch.add(value)
        held = [value for group in groups for value in group]
        shares = [0, 0.25, 0.5, 0.75, 1, share]
        assert sketch.count == len(held)
        if held:
            exact = np.quantile(held, shares)
            np.testing.assert_allclose(sketch.quantiles(*shares), exact, RELATIVE_ERROR * 1.001)
        else:
            assert sketch.quantiles(*shares) is None


def test_the_docstrings_examples():
    for module in (sketch_module, filter_module):
        outcome = doctest.testmod(module)
        assert outcome.attempted and not outcome.failed
