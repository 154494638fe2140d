import re

from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_agentreplay._plugin.names import file_name

AWKWARD = [
    *"test_a test_A Test::a test.a test::a con CON nul.txt com1[a] .. .hidden test_a.".split(),
    *(f"test_a[{each}]" for each in ["a/b", "a\\b", "a_b", "a b", "a:b", "é", "e\u0301", "*", "?"]),
    *(f"test_a[{'x' * 500}{n}]" for n in range(2)),
    "test_a[../../out]",
]


@settings(derandomize=True, database=None, deadline=None)
@given(st.sets(st.text(min_size=1, max_size=6)))
def test_names_are_short_legal_on_windows_and_distinct_without_case(more):
    ids = {*AWKWARD, *more}
    names = [file_name(each) for each in ids]
    assert len({name.lower() for name in names}) == len(ids)
    for name in names:
        assert re.fullmatch(r"[\w\[\]~-][\w.\[\]~-]{0,99}", name, re.ASCII)
        assert not re.match(r"(?i)(con|nul|com1)\.", name)


def test_names_stay_as_they_were_released():
    assert file_name("test_refund[eur-2]") == "test_refund[eur-2].jsonl"
    assert file_name("TestShop::test_refund") == "TestShop.test_refund~fbcbc8c813.jsonl"
