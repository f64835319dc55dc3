// The node that serves the console: what it is, and the reload of its settings.

import { change, isAdmin, session } from './api.js';
import { actionButton, ask, paragraphs } from './dialog.js';
import { card, facts, fill, h, heading } from './dom.js';
import { time } from './format.js';

/** @type {(title: string, settings?: string[]) => import('./dom.js').Content} */
const list = (title, settings) =>
  Boolean(settings?.length) && [
    h('b', null, title),
    h(
      'ul',
      null,
      settings?.map(setting => h('li', null, setting)),
    ),
  ];

/** @returns {import('./page.js').Page} */
export function nodePage() {
  const about = h('section', { class: 'card padded' });
  const listeners = h('div', { class: 'padded' });
  const reloaded = h('section', { class: 'card explanation', hidden: true });
  const reload = actionButton('Reload settings', () => {
    const { caller, replication } = session.broker;
    const content = paragraphs(
      'The broker reads its files again. It disconnects only the clients that a change concerns. If the files have an error, nothing changes.',
      replication &&
        `This reloads node ${caller.via || replication.id} alone, since each node has files of its own. Open the other nodes' consoles to reload them.`,
    );
    return ask('Reload the settings?', content, 'Reload', async () => {
      /** @type {Api.Reloaded} */
      const { changed, need_restart } = await change('POST', 'reload');
      const changes = list('Changed', changed) || h('p', null, 'No setting in force has changed. Any login files were read again.');
      fill(reloaded, h('h2', null, `Reloaded at ${time(Date.now())}`), changes, list('Needs a restart', need_restart));
      reloaded.hidden = false;
      return 'Reloaded the settings.';
    });
  });
  return {
    nodes: [heading('Broker', isAdmin() && reload), reloaded, about, card('Listeners', listeners)],
    async refresh() {
      const b = session.broker;
      const kept = b.in_memory ? 'in memory only, and lost when the broker stops' : 'on disk';
      fill(
        about,
        facts([
          ['Name', b.name],
          ['Id', b.id],
          ['Version', b.version],
          ['Started', time(b.started)],
          ['Node', b.replication?.id],
          ['Messages are kept', b.active && kept],
        ]),
      );
      fill(listeners, b.active ? facts(Object.entries(b.listeners).map(([name, url]) => [name, String(url)])) : 'Not known at present.');
    },
  };
}
