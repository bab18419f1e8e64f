"""These tests read messages as a user of the command line does."""

import pytest

from uqzoo.base.audience import speaking_to


@pytest.fixture(autouse=True)
def shell():
    with speaking_to("shell"):
        yield
