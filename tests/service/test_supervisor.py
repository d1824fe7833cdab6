import os
import signal
import sys
from pathlib import Path

import pytest

from tests.processes import eventually, http_get, is_running


@pytest.fixture
def supervise(launch):
    def start(script, count=2):
        return launch(
            sys.executable,
            "-m",
            "tests.service.scripted_workers",
            script,
            count,
            cwd=Path(__file__).parents[2],
        )

    return start


def all_running(command, count=2):
    eventually(lambda: len(command.logged("running")) == count)
    return command


@pytest.mark.parametrize("already_running", [True, False])
def test_ctrl_c_lets_every_worker_finish_even_during_start_up(supervise, already_running):
    command = supervise("work")
    command.logged("Started worker 2")
    if already_running:
        all_running(command)
    command.press_ctrl_c()
    assert command.wait(60) == 0
    assert command.log.count("finished its batch") == 2
    assert "Traceback" not in command.log


def test_no_worker_outlives_kill_9_of_the_parent(supervise):
    command = all_running(supervise("work"))
    command.kill()
    eventually(lambda: not any(map(is_running, command.worker_pids())))
    assert command.log.count("finished its batch") == 2


def test_a_frozen_worker_fails_the_health_check_and_a_terminated_one_comes_back(supervise):
    command = all_running(supervise("work"))
    health = f"{command.metrics_url}/health"
    second = command.worker_pids()[1]
    eventually(lambda: http_get(health)[0] == 200)
    os.kill(second, signal.SIGSTOP)
    eventually(lambda: http_get(health)[1].startswith("worker 2 has made no progress"))
    os.kill(second, signal.SIGTERM)
    os.kill(second, signal.SIGCONT)
    all_running(command, 3)
    eventually(lambda: http_get(health)[0] == 200)


def test_a_worker_that_keeps_crashing_takes_the_command_down(supervise):
    command = supervise("crash")
    assert command.wait(90) == 1
    assert "ZeroDivisionError" in command.log
    assert "has died 2 times" in command.log


def test_idle_workers_are_not_restarted(supervise):
    command = supervise("idle")
    assert command.wait(90) == 0
    assert len(command.worker_pids()) == 2


@pytest.mark.parametrize("count", [1, 2])
def test_a_batch_that_never_ends_does_not_hang_the_stop(supervise, count):
    command = all_running(supervise("hang", count), count)
    command.terminate()
    assert command.wait(60) == 1
    assert "The batch did not finish" in command.log
