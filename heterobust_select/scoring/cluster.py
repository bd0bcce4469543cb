"""Reaching a dask.distributed cluster."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..data.errors import InputError

CONNECT_SECONDS, WORKER_SECONDS = 4, 60


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client of the scheduler at ``address``, which has at least one worker."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            '--scheduler needs dask.distributed. In a clone of the project, run: pip install ".[cluster]"'
        ) from error
    if not address.strip():
        raise InputError("--scheduler is empty. Give an address such as tcp://HOST:8786.")
    logging.getLogger("distributed").setLevel(logging.ERROR)
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"No dask scheduler answers at {address} ({error}). Check the address, start one with "
            "`dask scheduler`, or leave out --scheduler to work on this machine."
        ) from error
    with client:
        wait_for_worker(client)
        yield client


def wait_for_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError as error:
        address = client.scheduler.address
        raise InputError(
            f"The scheduler at {address} has had no worker for {WORKER_SECONDS} s. "
            f"Start one with: dask worker {address}"
        ) from error
