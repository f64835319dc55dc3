// The page of one queue.

import { change, find, get, isAdmin, path, session } from './api.js';
import { Browser } from './browser.js';
import { Charts } from './chart.js';
import { consumerTable } from './clients.js';
import { sendButton } from './compose.js';
import { counterTiles, setPaused, states } from './destinations.js';
import { actionButton, ask, growthCheck, paragraphs } from './dialog.js';
import { fill, h, tile } from './dom.js';
import { explanationCard } from './explanation.js';
import { bytes, count, number } from './format.js';
import { jobTable } from './jobs.js';
import { queueHref } from './links.js';
import { subjectPage } from './page.js';
import { href } from './place.js';
import { queueState } from './reading.js';
import { replayButton } from './replay.js';
import { importButton } from './transfer.js';

/** @param {string} name */
const deleteButton = name =>
  actionButton(
    'Delete',
    async () => {
      /** @type {() => Promise<Api.Destination>} */
      const load = () => get(path`queues/${name}`);
      const { size, consumers } = await load();
      const check = growthCheck(size);
      const content = paragraphs(
        size > 0 ? `Its ${count(size, 'message')} will be deleted too. This cannot be undone.` : 'It holds no messages.',
        consumers > 0 && `It has ${count(consumers, 'consumer')}, and can be deleted only once it has none.`,
      );
      return ask(`Delete the queue ${name}?`, content, 'Delete', async () => {
        check((await load()).size);
        await change('DELETE', path`queues/${name}`);
        location.hash = href('queues');
        return `Deleted ${name}.`;
      });
    },
    'danger',
  );

/** @param {string} name */
export function queuePage(name) {
  const tiles = h('div', { class: 'tiles' });
  const explanation = explanationCard(name);
  const charts = new Charts('Depth', path`queues/${name}/samples`);
  const consumers = consumerTable(
    { title: 'Consumers', name: 'consumers', query: { destination: name }, limit: 10, searchable: false },
    'Destination',
  );
  const delayed = jobTable(
    { title: 'Scheduled, or waiting for redelivery', name: 'jobs', query: { destination: name }, limit: 10, searchable: false },
    'Destination',
  );
  const messages = h('div');
  /** @type {Browser | undefined} */
  let browser;
  return subjectPage({
    kind: 'Queue',
    name,
    missing: 'There is no queue of exactly this name.',
    content: [tiles, explanation.node, charts.node, consumers.node, delayed.node, messages],
    /** @returns {Promise<Api.Destination | null>} */
    load: () => find(path`queues/${name}`),
    follow(q) {
      browser ??= new Browser({ route: path`queues/${name}`, queue: q.name, deadLetters: q.dead_letters });
      if (!messages.hasChildNodes()) messages.append(browser.node);
      return Promise.all([
        charts.refresh(q),
        explanation.follow(q),
        browser.follow(queueState(q)),
        consumers.refresh(),
        session.broker.jobs > 0 && delayed.refresh(),
      ]);
    },
    show(q) {
      fill(
        tiles,
        tile('Depth', number(q.size), { href: queueHref(name, { at: 'messages' }) }),
        tile('In flight', number(q.in_flight), { href: queueHref(name, { in_flight: true, at: 'messages' }) }),
        counterTiles('queue', q),
        tile('Stored', bytes(q.store_bytes), { href: href('storage', { search: q.name }) }),
      );
      delayed.node.hidden = session.broker.jobs === 0 || delayed.total === 0;
      const pause = actionButton(q.paused ? 'Resume' : 'Pause', () => setPaused(q.name, !q.paused));
      return {
        name: q.name,
        states: states(q),
        buttons: isAdmin() && [sendButton('queue', q.name), importButton(q.name), replayButton('Replay', q.name), pause, deleteButton(q.name)],
      };
    },
  });
}
