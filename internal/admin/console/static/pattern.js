// Changes to all the queues that a pattern matches. They touch only those that were shown.

import { change, path } from './api.js';
import { actionButton, ask, field, menu, paragraphs } from './dialog.js';
import { h } from './dom.js';
import { count } from './format.js';
import { order } from './orders.js';

const verbs = { purge: 'Purge', retry: 'Retry', pause: 'Pause', resume: 'Resume' };

export const patternButton = () =>
  actionButton('By pattern', async () => {
    const content = [
      field('What to do', menu('action', verbs)),
      field('Queues', h('input', { name: 'pattern', required: true, placeholder: 'Such as orders.>, or a list with commas' })),
      field('Selector, for a purge or retry of only some messages', h('input', { name: 'selector' })),
    ];
    const chosen = await ask('Change many queues', content, 'Continue', async ({ action, pattern, selector }) => {
      if (selector && (action === 'pause' || action === 'resume')) throw new Error(`A ${action} is of whole queues, and takes no selector.`);
      /** @type {Api.QueueOutcomes} */
      const { items } = await change('POST', 'purge', { pattern, selector: selector || undefined, dry_run: true });
      return { action, selector, queues: items.map(item => item.queue) };
    });
    if (!chosen) return undefined;
    const { action, selector, queues } = chosen;
    if (action === 'purge' || action === 'retry')
      return order(
        action,
        queues.map(queue => ({ queue, selector })),
      );
    return setPaused(queues, action === 'pause');
  });

/** @type {(queues: string[], paused: boolean) => Promise<string | undefined>} */
function setPaused(queues, paused) {
  const [verb, effect] = paused ? ['Pause', 'They will take messages, but dispatch none.'] : ['Resume', 'They will dispatch their messages again.'];
  const content = [
    h(
      'ul',
      { class: 'long' },
      queues.map(queue => h('li', null, queue)),
    ),
    paragraphs(effect),
  ];
  return ask(`${verb} ${count(queues.length, 'queue')}?`, content, verb, async () => {
    for (const queue of queues) await change('POST', path`queues/${queue}/${verb.toLowerCase()}`, { literal: true });
    return `${verb}d ${count(queues.length, 'queue')}.`;
  });
}
