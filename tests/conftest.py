import os

import pytest
from hypothesis import HealthCheck, settings
from shardscope.model import Scenario

os.environ["QT_QPA_PLATFORM"] = "offscreen"
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    """No test may see, or touch, the user's own catalog and settings."""
    monkeypatch.setenv("SHARDSCOPE_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture(scope="session")
def scenario_of():
    def build(system="dgx-h100", count=1, model="llama3.1-8b", tables=None, **job):
        model_table = {"model": {"preset": model} if isinstance(model, str) else model, "job": job} if model else {}
        return Scenario.from_dict({"system": {"preset": system, "count": count}, **model_table}).changed(tables or {})

    return build


def pytest_addoption(parser):
    parser.addoption("--actions", type=int, default=300, help="how many actions the monkey takes")
    parser.addoption("--seed", type=int, default=1, help="the monkey's seed")
