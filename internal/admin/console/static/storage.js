// What holds the disk.

import { download, isAdmin, session } from './api.js';
import { branchTable } from './branches.js';
import { actionButton } from './dialog.js';
import { fill, h, heading, tile } from './dom.js';
import { bytes, number } from './format.js';
import { named, queueHref } from './links.js';
import { href } from './place.js';
import { amount, subject, text } from './rows.js';
import { Table } from './table.js';

/** @type {(label: string, usage: Api.Usage, to?: string) => HTMLElement} */
export function usageTile(label, { bytes: used, limit }, to) {
  const extra = limit > 0 && [h('meter', { value: Number(used) / Number(limit), high: 0.8, optimum: 0 }), `of ${bytes(limit)}`];
  return tile(label, bytes(used), { href: to, bad: limit > 0 && used >= limit, extra });
}

/** @param {Api.Holding} holding */
function holderHref({ kind, name }) {
  if (kind === 'queue') return queueHref(name);
  if (kind === 'history') return href('trace', { destination: name });
  if (kind === 'scheduler') return href('jobs');
  if (kind === 'subscriber') return href('consumers', { search: name });
  // Both a client's id and a subscription's name may hold the colon that is between them.
  if (kind === 'subscription') return href('topics', { 'subscriptions.search': name.split(':').at(-1), at: 'subscriptions' });
  return href('connections', { sort: '-transactions' });
}

/** @returns {import('./page.js').Page} */
export function storagePage() {
  const tiles = h('div', { class: 'tiles' });
  /** @type {Table<Api.Holding>} */
  const space = new Table({
    title: 'What holds disk space',
    source: 'space',
    key: s => `${s.kind} ${s.name}`,
    sort: '-store_bytes',
    limit: 10,
    empty: 'Nothing.',
    columns: [
      subject('Name', 'name', s => named(s.name, holderHref(s))),
      text('Kind', 'kind', s => s.kind),
      amount('Messages', 'messages', { to: holderHref }),
      amount('Stored', 'store_bytes', { format: bytes }),
      amount('Spilled', 'spill_bytes', { format: bytes }),
    ],
  });
  const branches = branchTable();
  const backup = isAdmin() && !session.broker.in_memory && actionButton('Download a backup', () => download('backup'));
  return {
    nodes: [heading('Storage', backup), tiles, space.node, branches.node],
    async refresh() {
      const b = session.broker;
      await Promise.all([space.refresh(), branches.refresh()]);
      fill(
        tiles,
        usageTile('Store', b.store, href('storage')),
        usageTile('Spill', b.spill, href('storage', { sort: '-spill_bytes' })),
        !b.in_memory && [tile('Files', bytes(b.disk_bytes)), tile('Free on disk', bytes(b.disk_free_bytes))],
        tile('Scheduled', number(b.jobs), { href: href('jobs') }),
      );
    },
  };
}
