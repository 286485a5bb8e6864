from collections import Counter

from benchmarks.population import MISHAPS, kind, traits, varied


def test_kinds_come_in_their_shares():
    assert Counter(map(kind, range(7, 37))) == {"clean": 17, "mishap": 10, "hopeless": 3}


def test_traits_name_the_mishaps_of_each_scan():
    seen = set()
    for seed in range(300):
        names = tuple(type(mishap).__name__ for mishap in varied(seed).get("mishaps", ()))
        assert names == (traits(seed) if kind(seed) == "mishap" else ())
        seen.update(names)
    assert seen == set(MISHAPS)
