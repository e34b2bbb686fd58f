import pytest

from adfeat.encoders import autodetect, precision


@pytest.fixture
def clear_hardware_caches(tmp_path, monkeypatch):
    """Discard the results of hardware detection, on disk and in memory, and keep mocked results from other tests."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cached_functions = (precision.select_cpu_dtype, autodetect.find_cuda_error)
    for function in cached_functions:
        function.cache_clear()
    yield
    for function in cached_functions:
        function.cache_clear()
