"""The public interface only grows. check_exports.sh holds the libraries' symbols to the headers."""

from pathlib import Path

import interface
import pytest

LISTED = set((Path(__file__).parent / "interface.txt").read_text().splitlines())


@pytest.fixture(scope="module")
def present():
    return interface.lines()


def test_all_that_was_released_is_still_there(present):
    assert sorted(LISTED - present) == [], "programs rely on these: put them back"


def test_nothing_is_public_by_accident(present):
    assert sorted(present - LISTED) == [], "if these are meant to last, add them to interface.txt"
