from store.ranking.wording import decimals, number


def test_numbers_keep_their_digits_and_missing_is_never_zero():
    assert [number(value) for value in (None, 0.0, 99.92, 0.644, 3.9e-22, 1 / 3)] == [
        "—",
        "0",
        "99.92",
        "0.644",
        "3.9e-22",
        "0.333",
    ]
    assert number(0.25, decimals([1, 2])) == "0.25"
