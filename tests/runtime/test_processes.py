import psutil
import pytest

from openclaw.config import load_config
from openclaw.runtime.processes import StageCrashed, StageFailed, run_to_end
from openclaw.runtime.stage_process import tell_command

JOB = "tests.runtime.puppet_job"


@pytest.fixture
def run(tmp_path, puppets):
    """Runs the puppet, and checks that nothing of it is left however it ends."""
    config = load_config([f"data_dir={tmp_path / 'data'}", "gateway.api_key=KEY"])
    pids = []

    def run(behaviour, then=lambda: None):
        return run_to_end(
            config, "job", [JOB, behaviour], lambda progress: (pids.extend(progress["pids"]), then())
        )

    run.pids = pids
    yield run
    assert len(pids) == 2
    assert all(not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie" for pid in pids)


def test_a_result_larger_than_a_pipe_arrives_whole(run):
    assert run("answers") == {"text": "é\n" * 100_000, "key": "KEY"}


def test_a_user_error_is_final_and_arrives_whole(run):
    with pytest.raises(StageFailed) as failure:
        run("refuses")
    assert str(failure.value) == "Set this.\nThen set that."


def test_a_crash_can_be_retried_and_keeps_its_log_from_prefect(run):
    with pytest.raises(StageCrashed, match="job exited with status 1") as crash:
        run("crashes")
    assert "words of" not in repr(crash.value)
    assert "words of" in str(crash.value.with_log_tail())


def test_a_job_that_is_stopped_from_outside_has_no_result(run):
    with pytest.raises(StageCrashed, match="stopped from outside"):
        run("hangs", lambda: psutil.Process(run.pids[0]).terminate())


def test_an_interrupted_caller_takes_the_job_along(run):
    def interrupt():
        tell_command({"nobody": "listens"})
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run("hangs", interrupt)
