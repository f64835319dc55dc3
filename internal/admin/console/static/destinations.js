// The lists of queues and topics, and what the pages of both show.

import { change, find, isAdmin, listedName, path } from './api.js';
import { sendButton } from './compose.js';
import { actionButton, ask, field } from './dialog.js';
import { badge, h, heading, tile } from './dom.js';
import { bytes, number, rate } from './format.js';
import { named, qualified, queueHref, queueLink, topicHref } from './links.js';
import { tablesPage } from './page.js';
import { patternButton } from './pattern.js';
import { href } from './place.js';
import { actions, amount, subject } from './rows.js';
import { subscriptionTable } from './subscription.js';
import { Table } from './table.js';
import { importButton } from './transfer.js';

/** @import { Column } from './rows.js' */
/** @import { Placement } from './table.js' */

/** @param {Api.Destination} q */
export const states = q => [
  q.paused && badge('paused', 'warn', queueHref(q.name)),
  q.size > 0 && q.dead_letters && badge('dead letters', 'bad', href('dead-letters', { search: q.name })),
  q.size > 0 && !q.dead_letters && q.consumers === 0 && badge('no consumer', 'warn', queueHref(q.name)),
];

/** @param {Api.Destination} t */
export const takesSends = t => !t.temporary && !t.name.startsWith('ActiveMQ.Advisory.');

/** @type {(queue: string, paused: boolean) => Promise<string>} */
export async function setPaused(queue, paused) {
  await change('POST', path`queues/${queue}/${paused ? 'pause' : 'resume'}`, { literal: true });
  return paused ? 'Paused.' : 'Resumed.';
}

/** @type {(kind: string, d: Api.Destination) => HTMLElement[]} */
export function counterTiles(kind, d) {
  const destination = qualified(kind, d.name);
  return [
    tile('Consumers', number(d.consumers), { href: href(path`${kind}s/${d.name}`, { at: 'consumers' }) }),
    tile('Producers', number(d.producers), { href: href('producers', { destination }) }),
    tile('Enqueued', number(d.enqueued), { href: href('trace', { destination }) }),
    tile('Dequeued', number(d.dequeued), { href: href('trace', { destination }) }),
    tile('Expired', number(d.expired), { href: href('advisories', { destination, search: 'Expired' }) }),
  ];
}

/** @type {(kind: string) => Column<Api.Destination>[]} */
const traffic = kind => [
  amount('Consumers', 'consumers', { to: d => href(path`${kind}s/${d.name}`, { at: 'consumers' }) }),
  amount('In', 'enqueue_rate', { format: rate }),
  amount('Out', 'dequeue_rate', { format: rate }),
  amount('Enqueued', 'enqueued', { to: d => href('trace', { destination: qualified(kind, d.name) }) }),
];

/** @type {(placement: Placement & { columns?: Column<Api.Destination>[] }) => Table<Api.Destination>} */
export const queueTable = placement =>
  new Table({
    source: 'queues',
    key: q => q.name,
    sort: '-size',
    empty: 'No queues.',
    columns: [
      subject('Queue', 'name', q => [queueLink(q.name), states(q)]),
      amount('Depth', 'size', { to: q => queueHref(q.name, { at: 'messages' }) }),
      amount('In flight', 'in_flight', { to: q => queueHref(q.name, { in_flight: true, at: 'messages' }) }),
      ...traffic('queue'),
      amount('Stored', 'store_bytes', { format: bytes }),
    ],
    ...placement,
  });

/** @param {string} kind */
const createButton = kind =>
  actionButton(`New ${kind}`, () =>
    ask(`Create a ${kind}`, field('Name', h('input', { name: 'name', required: true })), 'Create', async ({ name }) => {
      const where = path`${kind}s/${name.includes('://') ? name : listedName(kind, name)}`;
      /** @type {Api.Destination | null} */
      const existing = await find(where);
      await change('PUT', where); // even then: a topic that was created automatically is stored from now on
      return existing ? `${existing.name} exists already.` : `Created ${name}.`;
    }),
  );

export const queuesPage = () =>
  tablesPage(heading('Queues', isAdmin() && [createButton('queue'), importButton(), patternButton()]), queueTable({ title: 'All queues' }));

export function topicsPage() {
  /** @type {Table<Api.Destination>} */
  const topics = new Table({
    title: 'All topics',
    source: 'topics',
    key: t => t.name,
    sort: 'name',
    empty: 'No topics.',
    columns: [
      subject('Topic', 'name', t => named(t.name, topicHref(t.name))),
      amount('Backlog', 'size', { to: t => topicHref(t.name, { at: 'consumers' }) }),
      ...traffic('topic'),
      amount('Discarded', 'discarded', { to: t => href('advisories', { destination: qualified('topic', t.name), search: 'MessageDiscarded' }) }),
      actions(t => isAdmin() && takesSends(t) && sendButton('topic', t.name)),
    ],
  });
  return tablesPage(
    heading('Topics', isAdmin() && createButton('topic')),
    topics,
    subscriptionTable({ title: 'Durable subscriptions', name: 'subscriptions' }),
  );
}
