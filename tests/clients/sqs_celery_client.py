"""Puts Celery to work on sqs://: sqs_celery_client.py FOLDER, with the broker in AWS_ENDPOINT_URL.

It starts a worker, which is this file again with a second argument, and gives it tasks. Their results go
to the folder. A POST to RESTART_URL restarts the broker, and the same worker must go on.
"""

import os
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote, urlsplit

import boto3
from celery import Celery, Task
from celery.result import AsyncResult

PATIENCE = 30
FOLDER = Path(sys.argv[1])
ENDPOINT = os.environ["AWS_ENDPOINT_URL"]
LOGIN = ":".join(quote(os.environ[name], safe="") for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))

app = Celery("work", broker=f"sqs://{LOGIN}@{urlsplit(ENDPOINT).netloc}", backend=FOLDER.as_uri())
app.conf.update(
    task_default_queue="tasks",
    task_acks_late=True,
    broker_transport_options={"region": os.environ["AWS_REGION"], "queue_name_prefix": "shop-"},
)
sqs = boto3.client("sqs", endpoint_url=ENDPOINT)


def wait_until(what: str, done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not done():
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting until {what}")
        time.sleep(0.02)


@app.task(name="add")
def add(a: int, b: int) -> int:
    return a + b


@app.task(name="flaky", bind=True, ignore_result=True)
def flaky(task: Task, failures: int) -> None:
    """Reports by a file: Celery may store the first attempt's state after the second's result, which is then lost."""
    retries: int = task.request.retries
    if retries < failures:
        raise task.retry(exc=ConnectionError("still down"), countdown=0)
    (FOLDER / f"retried-{retries}").touch()


@app.task(name="outlast_restart")
def outlast_restart() -> str:
    """Keeps its message in flight, so the worker must delete that by a handle from before the restart."""
    (FOLDER / "running").touch(exist_ok=False)
    wait_until("the broker has restarted", (FOLDER / "restarted").exists)
    return "ran once"


def want_results(results: list[AsyncResult], want: list[object]) -> None:
    got = [result.get(timeout=PATIENCE, interval=0.02) for result in results]
    if got != want:
        raise AssertionError(f"got {got!r}, want {want!r}")


def queue_is_empty() -> bool:
    url = sqs.get_queue_url(QueueName="shop-tasks")["QueueUrl"]
    names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
    return bool(sqs.get_queue_attributes(QueueUrl=url, AttributeNames=names)["Attributes"] == dict.fromkeys(names, "0"))


def give_tasks() -> None:
    want_results([add.delay(n, n) for n in range(5)], [2 * n for n in range(5)])
    held = outlast_restart.delay()
    wait_until("the long task runs", (FOLDER / "running").exists)

    urllib.request.urlopen(os.environ["RESTART_URL"], data=b"").close()
    (FOLDER / "restarted").touch()

    flaky.delay(1)
    want_results([held, *(add.delay(n, 1) for n in range(5))], ["ran once", 1, 2, 3, 4, 5])
    wait_until("the failed task has run again", (FOLDER / "retried-1").exists)
    wait_until("every message is deleted", queue_is_empty)


def main() -> None:
    worker = subprocess.Popen([sys.executable, *sys.argv, "worker"])
    try:
        give_tasks()
    finally:
        worker.terminate()
        try:
            worker.wait(PATIENCE)
        finally:
            worker.kill()


if __name__ == "__main__":
    if sys.argv[2:] == ["worker"]:
        app.worker_main(["worker", "--hostname=shop@test", "--concurrency=2", "--loglevel=info"])
    else:
        main()
