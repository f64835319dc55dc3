// Sending messages from a queue's history again.

import { change, path } from './api.js';
import { actionButton, ask, choice, field, menu, paragraphs } from './dialog.js';
import { h } from './dom.js';
import { count, number } from './format.js';
import { apiMoment, keptMoment, momentHint } from './moment.js';
import { checkTarget } from './orders.js';

/** @type {Record<string, string>} */
const ends = {
  acknowledged: 'consumed',
  expired: 'expired',
  dead_lettered: 'dead-lettered',
  discarded: 'discarded',
  moved: 'moved',
  purged: 'purged',
  forwarded: 'forwarded to another broker',
  rescheduled: 'held for redelivery',
  deleted: 'deleted with their queue',
};

/**
 * replayButton asks which of a queue's past messages to send again, unless an id says so.
 * @type {(label: string, queue: string, id?: string) => HTMLElement}
 */
export const replayButton = (label, queue, id) =>
  actionButton(label, async () => {
    const which = [
      paragraphs(`This sends copies of messages that have left ${queue}, from its history. Give a selector, a time, or both.`),
      field('Selector', h('input', { name: 'selector', placeholder: "Such as region = 'eu'", spellcheck: 'false' })),
      h(
        'div',
        { class: 'grid' },
        field('Left the queue since', h('input', { name: 'since', placeholder: momentHint })),
        field('Until', h('input', { name: 'until', placeholder: 'Now' })),
        field('Only those that were', menu('ended', { '': 'any', ...ends })),
        field('At most', h('input', { name: 'limit', type: 'number', min: 1, placeholder: 'All' })),
      ),
    ];
    const content = [
      id ? paragraphs(id) : which,
      field('To queue', h('input', { name: 'to', placeholder: `${queue}, unless you name another` })),
      choice('Create it if it does not exist', { name: 'create' }),
    ];
    const planned = await ask(`Replay from ${queue}`, content, 'Continue', fields => plan(queue, id, fields));
    return planned && confirmReplay(queue, planned);
  });

/**
 * plan counts in a dry run. The order that it returns chooses no more than was counted.
 * @type {(queue: string, id: string | undefined, fields: Record<string, string>) => Promise<{ order: Partial<Api.ReplayOrder>, counted: Api.ReplayOutcome }>}
 */
async function plan(queue, id, { selector = '', since = '', until = '', ended, limit, to, create }) {
  if (to.trim() && !create) await checkTarget(to);
  const order = {
    ids: id ? [id] : undefined,
    selector: selector.trim() || undefined,
    since: apiMoment(keptMoment(since)),
    until: apiMoment(keptMoment(until)),
    ended: /** @type {Api.ReplayOrder['ended'] | undefined} */ (ended ? [ended] : undefined),
    limit: Number(limit) || undefined,
    to: to.trim() || undefined,
  };
  /** @type {Api.ReplayOutcome} */
  const counted = await change('POST', path`queues/${queue}/replay`, { ...order, dry_run: true });
  if (counted.matched === 0 && counted.no_body > 0)
    throw new Error(`History has ${count(counted.no_body, 'such message')}, but does not keep their bodies.`);
  if (counted.matched === 0) throw new Error(`The history of ${queue} has no such message.`);
  return { order: { ...order, since: counted.since, until: counted.until, limit: counted.matched }, counted };
}

/** @type {(queue: string, planned: Awaited<ReturnType<typeof plan>>) => Promise<string | undefined>} */
function confirmReplay(queue, { order, counted }) {
  const content = [
    h(
      'ul',
      null,
      Object.entries(counted.ended).map(([end, n]) => h('li', null, `${number(n)} ${n === 1 ? 'was' : 'were'} ${ends[end] ?? end}`)),
    ),
    paragraphs(
      'They keep their ids. A consumer that has handled one before will be given it again.',
      counted.no_body > 0 && `This leaves out ${count(counted.no_body, 'message')} whose bodies were not kept.`,
    ),
  ];
  return ask(`Replay ${count(counted.matched, 'message')} to ${order.to ?? queue}?`, content, 'Replay', async () => {
    /** @type {Api.ReplayOutcome} */
    const { done, stranded, created } = await change('POST', path`queues/${queue}/replay`, order);
    const left = stranded > 0 ? ` Left out ${number(stranded)} that nothing would receive, or that history no longer has.` : '';
    if (done === 0) throw new Error(`No message was replayed.${left}`);
    return `Replayed ${count(done, 'message')}.${created ? ` Created ${order.to ?? queue}.` : ''}${left}`;
  });
}
