// The broker as a whole.

import { session } from './api.js';
import { Chart } from './chart.js';
import { queueTable } from './destinations.js';
import { fill, h, heading, tile } from './dom.js';
import { number, rate } from './format.js';
import { href } from './place.js';
import { usageTile } from './storage.js';

// These two go on recording while other pages are open.
const depth = new Chart('Messages in queues', ['depth'], number);
const flow = new Chart('Rate', ['in', 'out'], rate);
/** @type {Required<Api.Broker> & { at: number } | undefined} */
let before;

/** @param {Required<Api.Broker>} broker */
export function record(broker) {
  if (!broker.active) return;
  const now = { ...broker, at: performance.now() };
  if (before && now.at - before.at < 500) return;
  /** @param {'enqueued' | 'dequeued'} field */
  const growth = field => (before ? (Math.max(now[field] - before[field], 0) * 1000) / (now.at - before.at) : null);
  depth.add(now.messages);
  flow.add(growth('enqueued'), growth('dequeued'));
  before = now;
}

/** @returns {import('./page.js').Page} */
export function overviewPage() {
  const tiles = h('div', { class: 'tiles' });
  const deepest = queueTable({ title: 'Deepest queues', limit: 8, searchable: false });
  return {
    nodes: [heading('Overview'), tiles, h('div', { class: 'columns last' }, depth.node, flow.node), deepest.node],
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
      return deepest.refresh();
    },
  };
}
