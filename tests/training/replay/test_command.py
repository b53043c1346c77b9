import asyncio
import json
import signal
import subprocess

import psutil
import pytest

from tests.scoring.scripted_judge import scripted_judge
from tests.support.loop import COMMAND, alive, cli
from tests.support.waiting import eventually
from tests.training.replay.stored import arguments, judged, replay, settings, tensors, write


def test_missing_shards_are_named_and_nothing_is_created(tmp_path):
    done = cli("replay", "replay.shards=nowhere", "--json", cwd=tmp_path)
    assert done.returncode == 1
    assert str(tmp_path / "nowhere") in json.loads(done.stdout)["error"]
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_a_replay_that_is_killed_goes_on_to_the_same_adapter(tmp_path):
    """Through the command, Prefect and both jobs. The judge only confirms the stored verdicts."""
    copy = write(tmp_path / "copy", [judged(0), judged(1)], [judged(2)])
    common = ["rl", f"replay.shards={copy}", "replay.epochs=20", "replay.since=2026-06-01"]
    data_dir = tmp_path / "data"

    def kill_and_run_again(command):
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as first:
            eventually(lambda: first.poll() is not None or list(data_dir.glob("replay/*/commit-*")))
            assert first.poll() is None, first.stderr.read()
            processes = psutil.Process(first.pid).children(recursive=True)
            [trainer] = [each for each in processes if "openclaw.training.replay" in each.cmdline()]
            trainer.send_signal(signal.SIGSTOP)  # so that it cannot finish first
            first.kill()
            trainer.kill()
        eventually(lambda: not alive(processes))
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    async def with_a_judge():
        async with scripted_judge(lambda _: r"\boxed{-1}") as server:
            judge = ["replay.rejudge=true", f"judge.url={server.url}/v1", "judge.model=m", "judge.votes=1"]
            command = [*COMMAND, "replay", *arguments(data_dir, *common, *judge), "--json"]
            return await asyncio.to_thread(kill_and_run_again, command), len(server.asked)

    done, questions = asyncio.run(with_a_judge())
    assert done.returncode == 0, done.stderr
    assert "Going on with an interrupted replay of 3 turns" in done.stderr
    assert "Training: 60 of 60 turns" in done.stderr and "Training: 0 of" not in done.stderr
    assert questions == 3
    assert not any((data_dir / "replay").iterdir())
    whole = settings(tmp_path / "whole", *common)
    assert tensors(settings(data_dir), json.loads(done.stdout)) == tensors(whole, replay(whole))
