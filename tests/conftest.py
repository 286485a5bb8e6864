import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public scans, which the repository does not hold."""
    folder = os.environ.get("DISTALIGN_TEST_DATA")
    if not folder:
        pytest.skip("needs public scans: set DISTALIGN_TEST_DATA to their folder")
    return Path(folder)
