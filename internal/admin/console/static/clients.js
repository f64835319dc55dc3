import { change, get, isAdmin, listedName, path } from './api.js';
import { actionButton, ask, paragraphs } from './dialog.js';
import { badge, h } from './dom.js';
import { age, count, rate } from './format.js';
import { queueLink } from './messages.js';
import { actions, amount, Table, text } from './table.js';

/** @type {Record<string, string>} */
const slowness = { rate: 'slow: below threshold', prefetch: 'slow: window full', ack: 'slow: no acks' };

// destination links a plain queue to its page.
/** @param {string} name */
export function destination(name) {
  const queue = /^queue:\/\/([^*>]*)$/.exec(name);
  return queue ? queueLink(listedName('queue', queue[1])) : name;
}

const effects = {
  non_durable: 'for its non-durable topic subscribers will be lost',
  temporary: 'in its temporary queues will be lost',
  uncommitted: 'that it has sent and not committed will be rolled back',
  blocked: 'that it has sent to full destinations will not arrive',
  unacknowledged: 'that it has not acknowledged will be delivered again',
};

/** @type {(id: string, client: string) => Node | false} */
const disconnect = (id, client) =>
  isAdmin() &&
  actionButton(
    'Disconnect',
    async () => {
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
      return ask(`Disconnect ${client}?`, content, 'Disconnect', async () => {
        await change('DELETE', path`connections/${id}`);
        return `Disconnected ${client}.`;
      });
    },
    'danger',
  );

/** @type {(options: { title: string, query?: import('./api.js').Query, limit?: number, search?: boolean, empty?: string }, withDestination?: boolean) => Table<Api.Consumer>} */
export const consumerTable = (options, withDestination = true) =>
  new Table({
    source: 'consumers',
    key: c => c.id,
    sort: '-slow',
    empty: 'No consumers.',
    columns: [
      text('Client', 'client_id', c => h('span', { title: `${c.id} at ${c.address}` }, c.client_id)),
      ...(withDestination ? [text('Destination', 'destination', (/** @type {Api.Consumer} */ c) => destination(c.destination))] : []),
      text('Selector', 'selector', c => h('code', null, c.selector)),
      text('State', 'slow', c => [
        c.slow.map(rule => badge(slowness[rule], 'bad')),
        /** @type {const} */ (['exclusive', 'browser', 'bridge']).map(kind => c[kind] && badge(kind, 'dim')),
      ]),
      amount('Rate', 'rate', rate),
      amount('In flight', 'in_flight'),
      amount('Prefetch', 'prefetch'),
      actions(c => disconnect(c.connection_id, c.client_id)),
    ],
    ...options,
  });

/** @returns {Table<Api.Connection>} */
export const connectionTable = () =>
  new Table({
    title: 'All connections',
    source: 'connections',
    key: c => c.id,
    sort: 'client_id',
    empty: 'No connections.',
    columns: [
      text('Client', 'client_id', c => [c.client_id, c.bridge && badge('bridge', 'dim'), c.held_sends > 0 && badge('blocked', 'warn')]),
      text('User', 'user'),
      text('Address', 'address'),
      text('Open for', 'since', c => age(c.since)),
      amount('Consumers', 'consumers'),
      amount('Producers', 'producers'),
      amount('Transactions', 'transactions'),
      actions(c => disconnect(c.id, c.client_id)),
    ],
  });
