"""Reaching a Dask scheduler."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from gradfit.errors import GradfitError, OptionError, printable

PATIENCE = 5  # seconds, for a scheduler to answer and again for its first worker to join
_INSTALL = "A cluster needs Dask, which is not installed. Run: pip install 'gradfit[dask]'"


@contextmanager
def connected(address: str) -> Iterator[None]:
    """While this lasts, Dask sends its work to the scheduler at this address."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise OptionError(_INSTALL) from None
    shown = printable(address)
    try:
        asyncio.run(_greet(address))
        client = Client(address, timeout=PATIENCE)
    except (OSError, ValueError, TypeError) as error:
        raise OptionError(
            f"No Dask scheduler answers at {shown}. Check that it runs, and the address, as in tcp://HOST:8786."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise OptionError(
                f"The scheduler at {shown} has no workers. Start some with: dask worker {shown}"
            ) from None
        try:
            yield
        except KilledWorker as error:
            raise GradfitError(
                "Every worker that took up one piece of the table died. Give the workers more memory, and "
                "see their logs."
            ) from error


async def _greet(address: str) -> None:
    """A client would wait for ever at a port that accepts it and then says nothing, as a web server does."""
    from distributed import Security
    from distributed.comm.core import connect

    async with asyncio.timeout(PATIENCE):
        channel = await connect(address, **Security().get_connection_args("client"))
        await channel.close()
