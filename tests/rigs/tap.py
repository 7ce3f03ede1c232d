"""Sits between a client and a test's broker, to watch MQTT packets or to answer as a stricter broker would."""

import socket
import threading
from contextlib import suppress

PUBLISH, PUBACK, SUBACK, DISCONNECT = 3, 4, 9, 14
NOT_AUTHORIZED = 0x87


class Tap:
    """`to_client` and `to_broker` are given each packet, and return what is sent in its place."""

    def __init__(self, broker, to_client=bytes, to_broker=bytes):
        self._server = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._accept, args=(broker.port, to_client, to_broker), daemon=True).start()

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _accept(self, port, to_client, to_broker):
        with suppress(OSError):
            while True:
                client, broker = self._server.accept()[0], socket.create_connection(("127.0.0.1", port))
                for way in (broker, client, to_client), (client, broker, to_broker):
                    threading.Thread(target=_pass_on, args=way, daemon=True).start()


def _pass_on(source, sink, change):
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError, IndexError), source, source.makefile("rb") as stream:
        while True:
            head = stream.read(1) + bytes([stream.read(1)[0]])
            while head[-1] & 0x80:
                head += bytes([stream.read(1)[0]])
            length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(head[1:]))
            sink.sendall(change(head + stream.read(length)))
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def refusing_subscriptions(packet):
    return packet[:-1] + bytes([NOT_AUTHORIZED]) if packet[0] >> 4 == SUBACK else packet
