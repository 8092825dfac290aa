import pytest
from click.testing import CliRunner

import countfit as cf
from countfit.cli import main


@pytest.fixture
def ships(tmp_path, monkeypatch):
    """The data, which are also in ships.csv in the working folder."""
    monkeypatch.chdir(tmp_path)
    data = cf.datasets.load("ships")
    data.to_csv("ships.csv", index=False)
    return data


@pytest.fixture
def run(ships):
    def invoke(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(main, arguments, stdin, catch_exceptions=False, prog_name="countfit")
        assert result.exit_code == status, result.output
        if status == 2:
            assert (result.stdout, result.stderr.count("\n")) == ("", 1)
        return result

    return invoke
