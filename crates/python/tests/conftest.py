import os
from pathlib import Path

import pandas as pd
import pytest
from samples import Sample, sample

# The peers' threads spin while they wait, which is slow on a small or busy machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Without this, scikit-learn skips one of its checks.
os.environ["SCIPY_ARRAY_API"] = "1"


@pytest.fixture(scope="session")
def rows() -> Sample:
    return sample(3000, seed=1)


@pytest.fixture(scope="session")
def fresh() -> pd.DataFrame:
    """Rows that no model was trained on, with unseen categories."""
    return sample(400, seed=2, cities=44).frame


@pytest.fixture(scope="session")
def repository() -> Path:
    return Path(__file__).parents[3]
