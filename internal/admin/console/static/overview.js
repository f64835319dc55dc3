// The broker as a whole.

import { session } from './api.js';
import { Charts } from './chart.js';
import { queueTable } from './destinations.js';
import { fill, h, heading, tile } from './dom.js';
import { number } from './format.js';
import { href } from './place.js';
import { usageTile } from './storage.js';

/** @returns {import('./page.js').Page} */
export function overviewPage() {
  const tiles = h('div', { class: 'tiles' });
  const charts = new Charts('Messages in queues', 'samples');
  const deepest = queueTable({ title: 'Deepest queues', limit: 8, searchable: false });
  return {
    nodes: [heading('Overview'), tiles, charts.node, deepest.node],
    refresh() {
      const b = session.broker;
      if (b.active) {
        fill(
          tiles,
          tile('Queues', number(b.queues), { href: href('queues') }),
          tile('Topics', number(b.topics), { href: href('topics') }),
          tile('Connections', number(b.connections), { href: href('connections') }),
          tile('Scheduled', number(b.jobs), { href: href('jobs') }),
          tile('Prepared branches', number(b.branches), { href: href('storage', { at: 'branches' }) }),
          tile('Slow consumers', number(b.slow_consumers), { href: href('consumers'), bad: b.slow_consumers > 0 }),
          tile('Dead letters', number(b.dead_letters), { href: href('dead-letters'), bad: b.dead_letters > 0 }),
          tile('Blocked sends', number(b.held_sends), { href: href('connections', { blocked: true }), bad: b.held_sends > 0 }),
          usageTile('Memory', b.memory, href('queues')),
          usageTile('Store', b.store, href('storage')),
        );
      }
      return Promise.all([deepest.refresh(), b.active && charts.refresh({ ...b, size: b.messages })]);
    },
  };
}
