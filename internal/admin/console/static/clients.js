import { confirmed, isAdmin, path } from './api.js';
import { badge, button, h } from './dom.js';
import { age, rate } from './format.js';
import { queueLink } from './messages.js';
import { Table, actions, amount, text } from './table.js';

const slowness = { rate: 'slow: below threshold', prefetch: 'slow: window full', ack: 'slow: no acks' };

// destination links a plain queue to its page.
export function destination(name) {
  const queue = /^queue:\/\/([^*>]*)$/.exec(name);
  return queue ? queueLink(queue[1]) : name;
}

const disconnect = (id, client) => isAdmin() && button('Disconnect', () =>
  confirmed(`Disconnect ${client}?`, 'Its messages return to their queues. A failover client will reconnect.', 'Disconnect', 'DELETE', path`connections/${id}`), 'danger');

export const consumerTable = (options, withDestination = true) => new Table({
  source: 'consumers', key: c => c.id, sort: '-slow', empty: 'No consumers.',
  columns: [
    text('Client', 'client_id', c => h('span', { title: `${c.id} at ${c.address}` }, c.client_id)),
    ...withDestination ? [text('Destination', 'destination', c => destination(c.destination))] : [],
    text('Selector', 'selector', c => h('code', null, c.selector)),
    text('State', 'slow', c => [c.slow.map(rule => badge(slowness[rule], 'bad')), ['exclusive', 'browser', 'bridge'].map(kind => c[kind] && badge(kind, 'dim'))]),
    amount('Rate', 'rate', rate), amount('In flight', 'in_flight'), amount('Prefetch', 'prefetch'),
    actions(c => disconnect(c.connection_id, c.client_id)),
  ],
  ...options,
});

export const connectionTable = () => new Table({
  title: 'All connections', source: 'connections', key: c => c.id, sort: 'client_id', empty: 'No connections.',
  columns: [
    text('Client', 'client_id', c => [c.client_id, c.bridge && badge('bridge', 'dim'), c.held_sends > 0 && badge('blocked', 'warn')]),
    text('User', 'user'), text('Address', 'address'), text('Open for', 'since', c => age(c.since)),
    amount('Consumers', 'consumers'), amount('Producers', 'producers'), amount('Transactions', 'transactions'),
    actions(c => disconnect(c.id, c.client_id)),
  ],
});
