// The pages of queues, topics and dead letters.

import { change, find, get, isAdmin, listedName, path } from './api.js';
import { actionButton, ask, paragraphs } from './dialog.js';
import { badge, h, heading } from './dom.js';
import { age, bytes, count, rate } from './format.js';
import { Browser, queueLink, sendButton } from './messages.js';
import { stateOf } from './reading.js';
import { actions, amount, Table, text } from './table.js';

/** @param {Api.Destination} q */
export const states = q => [
  q.paused && badge('paused', 'warn'),
  q.size > 0 && (q.dead_letters ? badge('dead letters', 'bad') : q.consumers === 0 && badge('no consumer', 'warn')),
];

/** @type {import('./table.js').Column<Api.Destination>[]} */
const traffic = [
  amount('Consumers', 'consumers'),
  amount('In', 'enqueue_rate', rate),
  amount('Out', 'dequeue_rate', rate),
  amount('Enqueued', 'enqueued'),
];

/** @type {(options: { title: string, query?: import('./api.js').Query, limit?: number, search?: boolean, empty?: string }) => Table<Api.Destination>} */
export const queueTable = options =>
  new Table({
    source: 'queues',
    key: q => q.name,
    sort: '-size',
    empty: 'No queues.',
    columns: [
      text('Queue', 'name', q => [queueLink(q.name), states(q)]),
      amount('Depth', 'size'),
      amount('In flight', 'in_flight'),
      ...traffic,
      amount('Stored', 'store_bytes', bytes),
    ],
    ...options,
  });

/** @param {string} kind */
function createButton(kind) {
  const field = () => h('label', null, 'Name', h('input', { name: 'name', required: true }));
  return (
    isAdmin() &&
    actionButton(`New ${kind}`, () =>
      ask(`Create a ${kind}`, field(), 'Create', async ({ name }) => {
        const where = path`${kind}s/${name.includes('://') ? name : listedName(kind, name)}`;
        /** @type {Api.Destination | null} */
        const existing = await find(where);
        await change('PUT', where); // even then: a topic that was created automatically is stored from now on
        return existing ? `${existing.name} exists already.` : `Created ${name}.`;
      }),
    )
  );
}

/** @param {Api.Subscription} subscription */
const unsubscribeButton = ({ client_id, name, topic, pending, in_flight }) =>
  actionButton(
    'Delete',
    () => {
      const content = paragraphs(
        `It subscribes to the topic ${topic}.`,
        `Its backlog of ${count(pending + in_flight, 'message')} will be deleted too. This cannot be undone.`,
      );
      return ask(`Delete the subscription ${name} of client ${client_id}?`, content, 'Delete', async () => {
        await change('POST', 'unsubscribe', { client_id, name });
        return `Deleted the subscription ${name} of ${client_id}.`;
      });
    },
    'danger',
  );

// tables is a page of nothing else.
/** @type {(header: Node, ...all: Table<any>[]) => import('./main.js').Page} */
export const tables = (header, ...all) => ({ nodes: [header, all.map(t => t.node)], refresh: () => Promise.all(all.map(t => t.refresh())) });

export const queuesPage = () => tables(heading('Queues', createButton('queue')), queueTable({ title: 'All queues' }));

export function topicsPage() {
  /** @type {Table<Api.Destination>} */
  const topics = new Table({
    title: 'All topics',
    source: 'topics',
    key: t => t.name,
    sort: 'name',
    empty: 'No topics.',
    columns: [
      text('Topic', 'name'),
      amount('Backlog', 'size'),
      ...traffic,
      amount('Discarded', 'discarded'),
      actions(t => isAdmin() && !t.temporary && !t.name.startsWith('ActiveMQ.Advisory.') && sendButton('topics', t.name)),
    ],
  });
  /** @type {Table<Api.Subscription>} */
  const subscriptions = new Table({
    title: 'Durable subscriptions',
    source: 'subscriptions',
    key: s => JSON.stringify([s.client_id, s.name]),
    sort: '-pending',
    empty: 'No durable subscriptions.',
    columns: [
      text('Client', 'client_id'),
      text('Name', 'name'),
      text('Topic', 'topic'),
      text('Selector', 'selector'),
      text('State', 'active', s => (s.active ? badge('active', 'good') : badge(`offline for ${age(s.offline_since)}`, 'warn'))),
      amount('Pending', 'pending'),
      amount('Stored', 'store_bytes', bytes),
      actions(s => isAdmin() && !s.active && unsubscribeButton(s)),
    ],
  });
  return tables(heading('Topics', createButton('topic')), topics, subscriptions);
}

/** @returns {import('./main.js').Page} */
export function deadLettersPage() {
  const shown = 5;
  const list = queueTable({ title: 'Dead-letter queues', query: { dead_letters: true }, limit: 10, empty: 'No dead letters.' });
  const stack = h('div', { class: 'stack' });
  const browsers = new Map();
  return {
    nodes: [heading('Dead letters'), list.node, stack],
    hurry() {
      for (const browser of browsers.values()) browser.reading.hurry();
    },
    async refresh(isLatest) {
      /** @type {[Api.Destinations, void]} */
      const [{ items }] = await Promise.all([get('queues', { dead_letters: true, sort: '-size', limit: shown }), list.refresh()]);
      if (!isLatest()) return;
      for (const [name, browser] of browsers) {
        if (items.some(q => q.name === name)) continue;
        browser.node.remove();
        browsers.delete(name);
      }
      for (const { name } of items.filter(q => q.size > 0 && !browsers.has(q.name))) {
        browsers.set(name, new Browser(name, true));
        stack.append(browsers.get(name).node);
      }
      await Promise.all(items.map(q => browsers.get(q.name)?.reading.follow(stateOf(q))));
    },
  };
}
