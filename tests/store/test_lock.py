import errno
import fcntl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pytest

import adfeat
from adfeat.progress import SILENT
from adfeat.store.lock import lock_cache
from tests.extraction.helpers import AD_COUNT, count_stored_clips
from tests.helpers import SCRIPTS_DIRECTORY


def test_concurrent_extractions_both_succeed_and_store_each_clip_once(dataset_copy, tiny_encoder_arguments):
    command = [SCRIPTS_DIRECTORY / "adfeat", "extract", "ads.csv", "--cache", "new", *tiny_encoder_arguments]
    processes = [subprocess.Popen(command) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert adfeat.verify("new") == []
    assert count_stored_clips("new") == AD_COUNT


@pytest.mark.parametrize("error_number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_runs_exclude_each_other_on_a_file_system_without_locks(dataset_copy, monkeypatch, error_number):
    monkeypatch.setattr(fcntl, "flock", Mock(side_effect=OSError(error_number, "no locks")))
    with ThreadPoolExecutor(1) as executor:
        with lock_cache(Path("cache"), SILENT):
            extraction = executor.submit(adfeat.extract, "ads.csv")
            with pytest.raises(TimeoutError):
                extraction.result(timeout=0.2)
        assert extraction.result().failures == {}
