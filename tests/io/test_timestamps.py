import pytest

from codec.io.timestamps import format_timestamp


@pytest.mark.parametrize(
    ("time_s", "options", "expected"),
    [
        (5.25, {}, "0:05.250"),
        (59.9996, {}, "1:00.000"),
        (3661.5, {}, "1:01:01.500"),
        (3599.96, {"decimals": 1}, "1:00:00.0"),
        (62.2, {"always_hours": True}, "00:01:02.200"),
    ],
)
def test_format_timestamp_rounds_before_it_splits(time_s, options, expected):
    assert format_timestamp(time_s, **options) == expected
