// The @stomp/stompjs side of StompTest:  client.cjs ROLE VERSION URL DESTINATION TEXT_AS_HEX
//
// Each role asserts what it receives.

const assert = require("node:assert/strict");
const { EventEmitter, on } = require("node:events");
const { Client, Versions } = require("@stomp/stompjs");
const WebSocket = require("ws");

const [role, version, url, destination, hex] = process.argv.slice(2);
const text = Buffer.from(hex, "hex").toString();
const everyByte = Uint8Array.from({ length: 256 }, (_, i) => i);
const awkward = "a:b\nc\\d";

function connect(origin = "https://shop.example.com") {
  const versions = new Versions([version]);
  return new Promise((resolve, reject) => {
    const client = new Client({
      webSocketFactory: () => new WebSocket(url, versions.protocolVersions(), { origin, rejectUnauthorized: false }),
      stompVersions: versions,
      connectHeaders: { login: "ann", passcode: "se:cret" },
      reconnectDelay: 0,
      onConnect: () => resolve(client),
      onWebSocketError: (event) => reject(event.error),
      onStompError: (frame) => assert.fail(frame.headers.message),
    });
    client.activate();
  });
}

/** Returns a function that waits for the next message. */
function subscribe(client, headers = {}) {
  const emitter = new EventEmitter();
  const messages = on(emitter, "message");
  client.subscribe(destination, (message) => emitter.emit("message", message), headers);
  return async () => (await messages.next()).value[0];
}

const roles = {
  async echo() {
    const client = await connect();
    assert.equal(client.connectedVersion, version);
    const next = subscribe(client, { ack: "client-individual" });
    const [good, bad] = [await next(), await next()];
    assert.deepEqual([good.body, good.headers.count, good.headers.awkward], [text, "12", awkward]);
    const transaction = client.begin();
    const headers = { transaction: transaction.id, awkward };
    client.publish({ destination: `${destination}.out`, body: good.body, headers, skipContentLengthHeader: true });
    client.publish({ destination: `${destination}.out`, body: "counted", headers });
    good.ack({ transaction: transaction.id });
    transaction.commit();
    bad.nack();
    await client.deactivate();
  },

  async echoBytes() {
    const client = await connect();
    const message = await subscribe(client)();
    assert.deepEqual(message.binaryBody, everyByte);
    client.publish({ destination: `${destination}.out`, binaryBody: message.binaryBody });
    await client.deactivate();
  },

  async comeFromAnotherSite() {
    await assert.rejects(connect("https://other.example.com"), /403/);
  },
};

// Node.js would exit happily once a lost connection left it nothing to wait for.
process.exitCode = 1;
roles[role]().then(() => process.exit(0));
