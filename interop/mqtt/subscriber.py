"""Resumes a stored session with Paho, again whenever it is lost, and prints each message: subscriber.py PORT CLIENT_ID"""

import sys

import paho.mqtt.client as mqtt

client = mqtt.Client(client_id=sys.argv[2], clean_session=False)
client.on_message = lambda _client, _data, message: print(message.payload.decode(), flush=True)
client.reconnect_delay_set(0.05, 0.05)
client.connect_async("127.0.0.1", int(sys.argv[1]))
client.loop_forever(retry_first_connection=True)
