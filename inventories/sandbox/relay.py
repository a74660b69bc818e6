"""A standalone script that carries SSH connections on the sandbox's network.

relay.py pipe ADDRESS        joins standard input and output to a host
relay.py delay NETWORK MS    joins 127.0.x.y to NETWORK.x.y, with that round trip
"""

import os
import queue
import select
import socket
import sys
import threading
import time
from contextlib import suppress

SSH = 22
CHUNK = 1 << 18


def connect(address: str) -> socket.socket:
    host = socket.create_connection((address, SSH))
    host.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return host


def pipe(address: str) -> None:
    host = connect(address)
    threading.Thread(target=_send_input, args=(host,), daemon=True).start()
    while data := host.recv(CHUNK):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def _send_input(host: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(0, CHUNK):
            host.sendall(data)
    os._exit(0)


def delay(network: str, round_trip: float) -> None:
    server = socket.create_server(("", SSH), backlog=1024)
    print("ready", flush=True)
    while True:
        client, _ = server.accept()
        threading.Thread(target=_serve, args=(client, network, round_trip)).start()


def _serve(client: socket.socket, network: str, round_trip: float) -> None:
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    time.sleep(round_trip)  # TCP's own handshake
    address = network + client.getsockname()[0].removeprefix("127.0")
    with suppress(OSError), client, connect(address) as host:
        peers = {client: host, host: client}
        in_flight: queue.SimpleQueue[tuple[float, socket.socket, bytes]] = queue.SimpleQueue()
        courier = threading.Thread(target=_deliver, args=(in_flight,))
        courier.start()
        try:
            while data := (source := select.select(list(peers), [], [])[0][0]).recv(CHUNK):
                in_flight.put((time.monotonic() + round_trip / 2, peers[source], data))
        finally:
            in_flight.put((0, client, b""))
            courier.join()


def _deliver(in_flight: queue.SimpleQueue[tuple[float, socket.socket, bytes]]) -> None:
    with suppress(OSError):
        while True:
            due, target, data = in_flight.get()
            if not data:
                return
            time.sleep(max(due - time.monotonic(), 0))
            target.sendall(data)


if __name__ == "__main__":
    if sys.argv[1] == "pipe":
        try:
            pipe(sys.argv[2])
        except OSError as error:
            sys.exit(f"{sys.argv[2]}: {error.strerror}")
    else:
        delay(sys.argv[2], float(sys.argv[3]) / 1000)
