// The page of one queue.

import { change, find, get, isAdmin, path } from './api.js';
import { Chart } from './chart.js';
import { consumerTable } from './clients.js';
import { states } from './destinations.js';
import { actionButton, ask, paragraphs } from './dialog.js';
import { fill, h, heading, tile } from './dom.js';
import { bytes, count, number, rate } from './format.js';
import { Browser, sendButton } from './messages.js';
import { Reading, stateOf } from './reading.js';

/** @param {Api.Explanation} explanation */
function explanation({ summary, findings, history }) {
  return [
    h('h2', null, findings.length ? 'Why messages wait' : 'All is well'),
    h('p', null, summary),
    findings.map(f =>
      h(
        'div',
        { class: 'finding' },
        h('b', null, f.text),
        f.details.length > 0 &&
          h(
            'ul',
            null,
            f.details.map(detail => h('li', null, detail)),
          ),
        h('p', { class: 'dim' }, f.remedy),
      ),
    ),
    history.length > 0 &&
      h(
        'div',
        { class: 'finding' },
        h('b', null, 'Recent trouble'),
        h(
          'ul',
          null,
          history.map(sentence => h('li', null, sentence)),
        ),
      ),
  ];
}

/** @param {string} name */
const deleteButton = name =>
  actionButton(
    'Delete',
    async () => {
      /** @type {Api.Destination} */
      const { size, consumers } = await get(path`queues/${name}`);
      const content = paragraphs(
        size > 0 ? `Its ${count(size, 'message')} will be deleted too. This cannot be undone.` : 'It holds no messages.',
        consumers > 0 && `It has ${count(consumers, 'consumer')}, and can be deleted only once it has none.`,
      );
      return ask(`Delete the queue ${name}?`, content, 'Delete', async () => {
        await change('DELETE', path`queues/${name}`);
        location.hash = '#/queues';
        return `Deleted ${name}.`;
      });
    },
    'danger',
  );

/** @type {(name: string) => import('./main.js').Page} */
export function queuePage(name) {
  const title = h('span', null, name);
  const buttons = h('div', { class: 'bar' });
  const tiles = h('div', { class: 'tiles' });
  const why = h('div', { class: 'explanation' }, h('p', { class: 'dim' }, 'Looking at the queue…'));
  const depth = new Chart('Depth', ['messages'], number);
  const flow = new Chart('Rate', ['in', 'out'], rate);
  const consumers = consumerTable({ title: 'Consumers', query: { destination: name }, limit: 10, search: false }, false);
  const explained = new Reading(
    async () => {
      /** @type {Promise<Api.Explanation>} */
      const answer = get(path`queues/${name}/explanation`);
      fill(why, await answer.then(explanation, error => error.message));
      return true;
    },
    { repeats: true },
  );
  const missing = h('p', { class: 'card empty', hidden: true }, 'There is no queue of exactly this name.');
  const content = h(
    'div',
    { class: 'stack', hidden: true },
    tiles,
    h('section', { class: 'card' }, explained.note, why),
    h('div', { class: 'columns' }, depth.node, flow.node),
    consumers.node,
  );
  /** @type {Browser | undefined} */
  let browser;
  let paused = false;

  const pause = actionButton('Pause', async () => {
    const [verb, outcome] = paused ? ['resume', 'Resumed.'] : ['pause', 'Paused.'];
    await change('POST', path`queues/${name}/${verb}`, { literal: true });
    return outcome;
  });

  /** @param {Api.Destination} q */
  function showCounts(q) {
    fill(title, q.name, states(q));
    if (isAdmin() && !buttons.hasChildNodes()) buttons.append(sendButton('queues', q.name), pause, deleteButton(q.name));
    paused = q.paused;
    fill(pause, paused ? 'Resume' : 'Pause');
    fill(
      tiles,
      tile('Depth', number(q.size)),
      tile('In flight', number(q.in_flight)),
      tile('Consumers', number(q.consumers)),
      tile('Enqueued', number(q.enqueued)),
      tile('Dequeued', number(q.dequeued)),
      tile('Expired', number(q.expired)),
      tile('Stored', bytes(q.store_bytes)),
    );
    depth.add(q.size);
    flow.add(q.enqueue_rate, q.dequeue_rate);
  }

  return {
    nodes: [heading(title, buttons), missing, content],
    hurry() {
      explained.hurry();
      browser?.reading.hurry();
    },
    async refresh(isLatest) {
      /** @type {[Api.Destination | null, void]} */
      const [q] = await Promise.all([find(path`queues/${name}`), consumers.refresh()]);
      if (q && isLatest()) {
        if (!browser) {
          browser = new Browser(q.name, q.dead_letters);
          content.append(browser.node);
        }
        await Promise.all([explained.follow([stateOf(q), q.paused, q.consumers].join()), browser.reading.follow(stateOf(q))]);
      }
      if (!isLatest()) return;
      if (q) showCounts(q);
      content.hidden = buttons.hidden = !q;
      missing.hidden = Boolean(q);
    },
  };
}
