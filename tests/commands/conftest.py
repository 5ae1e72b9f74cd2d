import pytest


@pytest.fixture
def override(tmp_path):
    """Writes a replacement template, and returns the settings that make a render use it."""

    def write(text, name="tls/secret.yaml.j2"):
        (tmp_path / "own" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "own" / name).write_text(text)
        return {"base": tmp_path, "templates": "own"}

    return write
