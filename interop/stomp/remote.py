"""Lets the differential tester use stomp.py.

Each line of input is a request in JSON: a client's name, a command, headers and a body.
Each line of output is a frame that one of the clients received.
"""

import json
import logging
import sys
import threading

import stomp
from stomp.utils import Frame

CONNECTIONS = {"1.0": stomp.Connection10, "1.1": stomp.Connection11, "1.2": stomp.Connection12}

output_lock = threading.Lock()


class Reporter(stomp.ConnectionListener):
    def __init__(self, client: str) -> None:
        self.client = client

    def report(self, frame: Frame) -> None:
        line = json.dumps({"client": self.client, "command": frame.cmd, "headers": frame.headers, "body": frame.body})
        with output_lock:
            print(line, flush=True)

    on_connected = on_message = on_receipt = on_error = report

    def on_disconnected(self) -> None:
        self.report(Frame("CLOSED", {}, ""))


def main() -> None:
    logging.disable()
    connections: dict[str, stomp.connect.BaseConnection] = {}
    for line in sys.stdin:
        request = json.loads(line)
        client, command, headers = request["client"], request["command"], request["headers"]
        try:
            if command == "CONNECT":
                address = ("127.0.0.1", int(headers.pop("port")))
                connections[client] = CONNECTIONS[headers.pop("version")]([address], auto_content_length=False)
                connections[client].set_listener("", Reporter(client))
                connections[client].connect(headers=headers)
            elif command == "CLOSE":
                connections.pop(client).transport.disconnect_socket()
            else:
                connections[client].send_frame(command, headers, request["body"])
        except (stomp.exception.StompException, OSError, AttributeError):
            # The last comes when stomp.py's reader sets the socket to None while this thread uses it.
            Reporter(client).on_disconnected()


main()
