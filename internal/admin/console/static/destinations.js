// The pages of queues, topics and dead letters. A page is { nodes, refresh }.

import { change, confirmed, get, isAdmin, path } from './api.js';
import { Chart } from './chart.js';
import { consumerTable } from './clients.js';
import { ask, badge, button, fill, h, heading, tile } from './dom.js';
import { age, bytes, number, rate } from './format.js';
import { Browser, compose, queueLink } from './messages.js';
import { Table, actions, amount, text } from './table.js';

const states = q => [
  q.paused && badge('paused', 'warn'),
  q.size > 0 && (q.dead_letters ? badge('dead letters', 'bad') : q.consumers === 0 && badge('no consumer', 'warn')),
];

const traffic = [amount('Consumers', 'consumers'), amount('In', 'enqueue_rate', rate), amount('Out', 'dequeue_rate', rate), amount('Enqueued', 'enqueued')];

export const queueTable = options => new Table({
  source: 'queues', key: q => q.name, sort: '-size', empty: 'No queues.',
  columns: [
    text('Queue', 'name', q => [queueLink(q.name), states(q)]), amount('Depth', 'size'), amount('In flight', 'in_flight'),
    ...traffic, amount('Stored', 'store_bytes', bytes),
  ],
  ...options,
});

function createButton(kind, noun) {
  return isAdmin() && button(`New ${noun}`, async () => {
    const fields = await ask(`Create a ${noun}`, h('label', null, 'Name', h('input', { name: 'name', required: true })), 'Create');
    if (fields) await change('PUT', path`${kind}/${fields.name}`, null, () => `Created ${fields.name}.`);
  });
}

// tables is a page of nothing else.
export const tables = (header, ...all) => ({ nodes: [header, all.map(t => t.node)], refresh: () => Promise.all(all.map(t => t.refresh())) });

export const queuesPage = () => tables(heading('Queues', createButton('queues', 'queue')), queueTable({ title: 'All queues' }));

export function topicsPage() {
  const topics = new Table({
    title: 'All topics', source: 'topics', key: t => t.name, sort: 'name', empty: 'No topics.',
    columns: [
      text('Topic', 'name'), amount('Backlog', 'size'), ...traffic, amount('Discarded', 'discarded'),
      actions(t => isAdmin() && !t.temporary && !t.name.startsWith('ActiveMQ.Advisory.') && button('Send', () => compose('topics', t.name))),
    ],
  });
  const subscriptions = new Table({
    title: 'Durable subscriptions', source: 'subscriptions', key: s => JSON.stringify([s.client_id, s.name]), sort: '-pending', empty: 'No durable subscriptions.',
    columns: [
      text('Client', 'client_id'), text('Name', 'name'), text('Topic', 'topic'), text('Selector', 'selector'),
      text('State', 'active', s => s.active ? badge('active', 'good') : badge(`offline for ${age(s.offline_since)}`, 'warn')),
      amount('Pending', 'pending'), amount('Stored', 'store_bytes', bytes),
      actions(s => isAdmin() && !s.active && button('Delete', () =>
        confirmed(`Delete the subscription ${s.name}?`, 'Its messages go with it.', 'Delete', 'DELETE', path`subscriptions/${s.client_id}/${s.name}`), 'danger')),
    ],
  });
  return tables(heading('Topics', createButton('topics', 'topic')), topics, subscriptions);
}

function explanation({ summary, findings, history }) {
  return [h('h2', null, findings.length ? 'Why messages wait' : 'All is well'), h('p', null, summary), findings.map(f => h('div', { class: 'finding' },
    h('b', null, f.text), f.details.length > 0 && h('ul', null, f.details.map(detail => h('li', null, detail))), h('p', { class: 'dim' }, f.remedy))),
  history.length > 0 && h('div', { class: 'finding' }, h('b', null, 'Recent trouble'), h('ul', null, history.map(sentence => h('li', null, sentence))))];
}

export function queuePage(name) {
  const title = h('span', null, name), tiles = h('div', { class: 'tiles' }), messages = h('div');
  const why = h('section', { class: 'card explanation' }, h('p', { class: 'dim' }, 'Looking at the queue…'));
  const depth = new Chart('Depth', ['messages'], number), flow = new Chart('Rate', ['in', 'out'], rate);
  const consumers = consumerTable({ title: 'Consumers', query: { destination: name }, limit: 10, search: false }, false);
  let paused, browser, explained = { due: 0 };

  const pause = button('Pause', () => {
    explained.due = 0;
    return change('POST', path`queues/${name}/${paused ? 'resume' : 'pause'}`, { literal: true }, () => paused ? 'Resumed.' : 'Paused.');
  });
  const send = button('Send', () => compose('queues', name).then(() => browser.reload()));
  const remove = button('Delete', async () => {
    if (!await ask(`Delete the queue ${name}?`, 'Its messages go with it.', 'Delete')) return;
    await change('DELETE', path`queues/${name}`, null, () => {
      location.hash = '#/queues';
      return `Deleted ${name}.`;
    });
  }, 'danger');

  // An explanation reads messages, so a deep queue's is renewed less often.
  async function explain() {
    const began = Date.now();
    if (began < explained.due) return;
    explained = { due: Infinity };
    try {
      fill(why, explanation(await get(path`queues/${name}/explanation`)));
    } catch (error) {
      fill(why, error.message);
    }
    explained.due = Math.min(explained.due, began + 20 * (Date.now() - began));
  }

  return {
    nodes: [heading(title, isAdmin() && [send, pause, remove]), tiles, why, h('div', { class: 'columns' }, depth.node, flow.node), consumers.node, messages],
    async refresh() {
      const [q] = await Promise.all([get(path`queues/${name}`), consumers.refresh()]);
      explain();
      paused = q.paused;
      fill(pause, paused ? 'Resume' : 'Pause');
      fill(title, name, states(q));
      fill(tiles, tile('Depth', number(q.size)), tile('In flight', number(q.in_flight)), tile('Consumers', number(q.consumers)),
        tile('Enqueued', number(q.enqueued)), tile('Dequeued', number(q.dequeued)), tile('Expired', number(q.expired)), tile('Stored', bytes(q.store_bytes)));
      depth.add(q.size);
      flow.add(q.enqueue_rate, q.dequeue_rate);
      if (!browser) messages.append((browser = new Browser(name, q.dead_letters)).node);
    },
  };
}

export function deadLettersPage() {
  const shown = 5;
  const list = queueTable({ title: 'Dead-letter queues', query: { dead_letters: true }, limit: 10, empty: 'No dead letters.' });
  const browsers = h('div', { class: 'stack' }), known = new Set();
  return {
    nodes: [heading('Dead letters'), list.node, browsers],
    async refresh() {
      const [{ items }] = await Promise.all([get('queues', { dead_letters: true, sort: '-size', limit: shown }), list.refresh()]);
      for (const q of items.filter(q => q.size > 0 && !known.has(q.name))) {
        known.add(q.name);
        browsers.append(new Browser(q.name, true).node);
      }
    },
  };
}
