import io

import pytest

from countfit.data.files import read


@pytest.fixture
def parse():
    """Read text, or bytes, as a file's content."""

    def parsed(content, columns=None, **options):
        return read(io.BytesIO(content.encode() if isinstance(content, str) else content), columns, **options)

    return parsed
