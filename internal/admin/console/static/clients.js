// The lists of connections, consumers and producers.

import { change, get, isAdmin, path } from './api.js';
import { actionButton, ask, paragraphs } from './dialog.js';
import { badge, h, heading } from './dom.js';
import { age, count, duration, rate, selectorText } from './format.js';
import { clientLink, connectionHref, destinationHref, destinationLink, named, subscriptionHref } from './links.js';
import { tablesPage } from './page.js';
import { href } from './place.js';
import { actions, amount, prose, state, subject, text } from './rows.js';
import { Table } from './table.js';

/** @import { Column } from './rows.js' */
/** @import { Placement } from './table.js' */

/** @type {Record<string, string>} */
const slowness = { rate: 'slow: below threshold', prefetch: 'slow: window full', ack: 'slow: no acks' };

const effects = {
  non_durable: 'for its non-durable topic subscribers will be lost',
  temporary: 'in its temporary queues will be lost',
  uncommitted: 'that it has sent and not committed will be rolled back',
  blocked: 'that it has sent to full destinations will not arrive',
  unacknowledged: 'that it has not acknowledged will be delivered again',
};

/** @param {Api.Client} client */
export function disconnectButton({ connection_id: id, client_id }) {
  const name = client_id || id;
  const disconnect = async () => {
    /** @type {Record<string, number>} */
    const messages = await get(path`connections/${id}/count`);
    const sentences = Object.entries(effects)
      .filter(([kind]) => messages[kind] > 0)
      .map(([kind, effect]) => `${count(messages[kind], 'message')} ${effect}.`);
    const content = paragraphs(
      ...sentences,
      sentences.length === 0 && 'It holds no messages.',
      'All its consumers and producers are closed. A failover client will reconnect.',
    );
    return ask(`Disconnect ${name}?`, content, 'Disconnect', async () => {
      await change('DELETE', path`connections/${id}`);
      return `Disconnected ${name}.`;
    });
  };
  return isAdmin() && actionButton('Disconnect', disconnect, 'danger');
}

/**
 * backlogHref leads to the messages that a consumer takes from, if they can be browsed.
 * @type {(c: Api.Consumer, query?: { in_flight: true }) => string | undefined}
 */
function backlogHref(c, query) {
  if (c.subscription) return subscriptionHref({ client_id: c.client_id, name: c.subscription }, { ...query, at: 'messages' });
  return /^(temp-)?queue:/.test(c.destination) ? destinationHref(c.destination, { ...query, at: 'messages' }) : undefined;
}

/** @param {Api.Consumer} c */
const consumerStates = c => [
  c.slow.map(rule => badge(slowness[rule] ?? `slow: ${rule}`, 'bad', href('advisories', { destination: c.destination, search: 'SlowConsumer' }))),
  c.subscription && badge('durable', 'dim', subscriptionHref({ client_id: c.client_id, name: c.subscription })),
  c.bridge && badge('bridge', 'dim', href('network')),
  c.exclusive && badge('exclusive', 'dim'),
  c.browser && badge('browser', 'dim'),
];

/**
 * @param {Placement} placement
 * @param {string[]} without are the titles of the columns that the page itself says.
 * @returns {Table<Api.Consumer>}
 */
export function consumerTable(placement, ...without) {
  /** @type {Column<Api.Consumer>[]} */
  const columns = [
    subject('Client', 'client_id', clientLink),
    text('Destination', 'destination', c => destinationLink(c.destination, { short: true })),
    prose('Selector', 'selector', c => c.selector && h('code', { class: 'clipped' }, selectorText(c.selector))),
    state('State', 'slow', consumerStates),
    amount('Rate', 'rate', { format: rate }),
    amount('Pending', 'pending', { to: backlogHref }),
    amount('In flight', 'in_flight', { to: c => backlogHref(c, { in_flight: true }) }),
    amount('Prefetch', 'prefetch'),
    actions(disconnectButton),
  ];
  const shown = columns.filter(column => !without.includes(column.title));
  return new Table({ source: 'consumers', key: c => c.id, sort: '-slow', empty: 'No consumers.', columns: shown, ...placement });
}

/** @param {Api.Producer} p */
function producerDestination(p) {
  if (p.destination) return destinationLink(p.destination, { short: true });
  return [
    h('span', { class: 'dim' }, p.last_destination ? 'any, lately ' : 'any'),
    p.last_destination && destinationLink(p.last_destination, { short: true }),
  ];
}

/**
 * @param {Placement} placement
 * @param {string[]} without
 * @returns {Table<Api.Producer>}
 */
export function producerTable(placement, ...without) {
  /** @type {Column<Api.Producer>[]} */
  const columns = [
    subject('Client', 'client_id', clientLink),
    text('Destination', 'destination', producerDestination),
    state('State', 'blocked', p => p.blocked && badge('blocked', 'warn', connectionHref(p.connection_id))),
    amount('Sent', 'sent'),
    amount('Sends that waited', 'blocked_sends'),
    amount('Time waited', 'blocked_ms', { format: ms => (ms > 0 ? duration(ms) : '–') }),
  ];
  const shown = columns.filter(column => !without.includes(column.title));
  return new Table({ source: 'producers', key: p => p.id, sort: '-blocked', empty: 'No producers.', columns: shown, ...placement });
}

/** @param {Api.Connection} c */
export const connectionStates = c => [
  c.held_sends > 0 && badge('blocked', 'warn', connectionHref(c.id)),
  c.bridge && badge('bridge', 'dim', href('network')),
];

export const consumersPage = () =>
  tablesPage(
    heading('Consumers'),
    consumerTable({ title: 'Slow consumers', name: 'slow', query: { slow: true }, limit: 10, searchable: false, empty: 'No consumer is slow.' }),
    consumerTable({ title: 'All consumers' }),
  );

export const producersPage = () =>
  tablesPage(heading('Producers'), producerTable({ title: 'All producers', filters: { destination: name => `that send to ${name}` } }));

export function connectionsPage() {
  /** @type {Table<Api.Connection>} */
  const table = new Table({
    title: 'All connections',
    source: 'connections',
    filters: { blocked: () => 'with sends that wait for space' },
    key: c => c.id,
    sort: 'client_id',
    empty: 'No connections.',
    columns: [
      subject('Client', 'client_id', c => [clientLink({ ...c, connection_id: c.id }), connectionStates(c)]),
      text('User', 'user', c => c.user && named(c.user)),
      text('Address', 'address', c => c.address),
      text('Open for', 'since', c => age(c.since)),
      amount('Consumers', 'consumers', { to: c => connectionHref(c.id, { at: 'consumers' }) }),
      amount('Producers', 'producers', { to: c => connectionHref(c.id, { at: 'producers' }) }),
      amount('Transactions', 'transactions', { to: c => connectionHref(c.id) }),
      actions(c => disconnectButton({ ...c, connection_id: c.id })),
    ],
  });
  return tablesPage(heading('Connections'), table);
}
