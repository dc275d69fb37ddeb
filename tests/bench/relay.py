"""A slow network, as a TCP relay: python3 -m bench.relay HOSTS PORT...

Bytes take half the round trip each way, and a client's first bytes wait one more, for the TCP
handshake that the relay itself answered at once. Acknowledgements are not delayed, so slow start
and Nagle's algorithm cost less here than on a real network.
"""

import asyncio
import sys
from typing import cast

from .fleet import ROUND_TRIP_S, address


class Side(asyncio.Protocol):
    """What arrives here goes into a queue, as (when it is due, bytes); b"" is the end."""

    def __init__(self, round_trip: float, not_before: float = 0) -> None:
        self.round_trip, self.not_before = round_trip, not_before
        self.queue: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        now = asyncio.get_running_loop().time()
        self.queue.put_nowait((max(now, self.not_before) + self.round_trip / 2, data))

    def connection_lost(self, _: Exception | None) -> None:
        self.data_received(b"")

    async def pass_to(self, other: "Side") -> None:
        while True:
            due, data = await self.queue.get()
            await asyncio.sleep(due - asyncio.get_running_loop().time())
            if not data or other.transport.is_closing():
                other.transport.close()
                return
            other.transport.write(data)


class Client(Side):
    tasks: set["asyncio.Task[None]"] = set()  # the loop holds them only weakly

    def __init__(self, number: int, port: int, round_trip: float) -> None:
        super().__init__(round_trip, asyncio.get_running_loop().time() + round_trip)
        task = asyncio.create_task(self.relay(number, port))
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)

    async def relay(self, number: int, port: int) -> None:
        await asyncio.sleep(1.5 * self.round_trip)  # until the handshake's last packet arrives
        _, node = await asyncio.get_running_loop().create_connection(
            lambda: Side(self.round_trip), address(number), port)
        await asyncio.gather(self.pass_to(node), node.pass_to(self))


async def serve(number: int, port: int, way: int) -> asyncio.Server:
    return await asyncio.get_running_loop().create_server(
        lambda: Client(number, port, ROUND_TRIP_S[way]), address(number, way), port)


async def main(hosts: int, *ports: int) -> None:
    servers = [await serve(number, port, way)
               for number in range(hosts) for port in ports for way in ROUND_TRIP_S]
    print("ready", flush=True)
    await servers[0].serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
