import pytest


@pytest.fixture
def save(tmp_path):
    """Return a function that writes text or bytes under `tmp_path`, and returns the path."""

    def save_file(content, file_name="ratings.csv"):
        path = tmp_path / file_name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save_file
