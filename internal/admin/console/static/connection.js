// The page of one connection, of any protocol.

import { find, path } from './api.js';
import { connectionStates, consumerTable, disconnectButton, producerTable } from './clients.js';
import { facts, fill, h, linkButton } from './dom.js';
import { finding } from './explanation.js';
import { age, count, time } from './format.js';
import { destinationLink } from './links.js';
import { subjectPage } from './page.js';
import { href } from './place.js';

/** @param {Api.ConnectionState} state */
function explain({ connection, blocked, socket_full, oldest_transaction }) {
  const findings = blocked.map(({ destination, reason, sends, since }) =>
    finding(
      `It has ${count(sends, 'send')} waiting for space, the first for ${age(since)}.`,
      [reason],
      h(
        'div',
        { class: 'remedies' },
        h('div', { class: 'target' }, destinationLink(destination)),
        linkButton('See what holds the disk', href('storage')),
      ),
    ),
  );
  if (socket_full) {
    const advice = "Check the network, and whether the client's process is frozen or out of memory.";
    findings.push(
      finding('Its client has not read what the broker already sent it, so it is sent nothing more.', [], h('p', { class: 'dim' }, advice)),
    );
  }
  return [
    h('h2', null, findings.length > 0 ? 'Why it is blocked' : 'Nothing blocks it'),
    findings,
    oldest_transaction &&
      h('p', null, `It has ${count(connection.transactions, 'open transaction')}. The oldest began ${age(oldest_transaction)} ago.`),
  ];
}

/** @param {string} id */
export function connectionPage(id) {
  const why = h('section', { class: 'card explanation' });
  const about = h('section', { class: 'card padded' });
  const consumers = consumerTable({ title: 'Consumers', name: 'consumers', query: { connection: id, advisory: true }, limit: 20 }, 'Client', '');
  const producers = producerTable({ title: 'Producers', name: 'producers', query: { connection: id }, limit: 20 }, 'Client');
  return subjectPage({
    kind: 'Connection',
    name: id,
    missing: 'This connection has closed. A client that has connected again is among the connections.',
    content: [why, about, consumers.node, producers.node],
    /** @returns {Promise<Api.ConnectionState | null>} */
    load: () => find(path`connections/${id}`),
    follow: () => Promise.all([consumers.refresh(), producers.refresh()]),
    show(state) {
      const c = state.connection;
      fill(why, explain(state));
      fill(
        about,
        facts([
          ['Id', c.id],
          ['User', c.user],
          ['From', c.address],
          ['Listener', c.listener],
          ['Open since', time(c.since)],
        ]),
      );
      return { name: c.client_id || id, states: connectionStates(c), buttons: disconnectButton({ ...c, connection_id: id }) };
    },
  });
}
