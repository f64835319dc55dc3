// Purge, move, copy and retry.

import { change, find, path, reason, search } from './api.js';
import { ask, choice, field, paragraphs } from './dialog.js';
import { h } from './dom.js';
import { count, number, selectorText } from './format.js';

const past = { purge: 'Deleted', move: 'Moved', copy: 'Copied', retry: 'Retried' };

/** @typedef {keyof past} Action */

/**
 * @typedef {object} Part One message of a queue, or else those that a selector matches, or else all.
 * @property {string} queue
 * @property {Api.Message} [message]
 * @property {string} [selector]
 */

/**
 * order asks, and then acts on the parts. It resolves to the outcome in words.
 * @param {Action} action
 * @param {Part[]} parts
 * @param {{ about?: string, origin?: string }} [known] says which messages they are if their selector would not, and where they failed.
 */
export async function order(action, parts, { about, origin } = {}) {
  const counted = [];
  for (const part of parts) counted.push(await countPart(action, part));
  const chosen = counted.filter(part => part.chosen > 0);
  const [total, held, damaged] = [sum(counted, 'chosen'), sum(counted, 'held'), sum(counted, 'damaged')];
  const [{ message, selector }] = parts;
  const queues = new Set((total > 0 ? chosen : parts).map(part => part.queue));
  const where = queues.size === 1 ? [...queues][0] : count(queues.size, 'queue');
  const isOne = message && parts.length === 1;
  if (total === 0 && held > 0) throw new Error(`consumers hold ${isOne ? 'that message' : `all ${number(held)}`}.`);
  if (total === 0) throw new Error(isOne ? `that message is no longer in ${where}.` : `there are no such messages in ${where}.`);

  const verb = message && action === 'purge' ? 'Delete' : action[0].toUpperCase() + action.slice(1);
  const content = [
    queues.size > 1 &&
      h(
        'ul',
        { class: 'long' },
        chosen.map(part => h('li', null, `${part.queue}: ${number(part.chosen)}`)),
      ),
    paragraphs(
      isOne && message.id,
      about ?? (selector && `These are the ones that match ${selectorText(selector)}.`),
      consequence(action, total, origin ?? (isOne ? message.original_destination : undefined)),
      damaged > 0 && `That includes ${count(damaged, 'damaged message')}.`,
      held > 0 && `Consumers hold another ${number(held)}, which will stay.`,
    ),
    (action === 'move' || action === 'copy') && targetFields(),
    parts.length === 1 && total > 1 && limitField(total),
  ];
  const outcome = { done: 0, in_flight: 0, stranded: 0, created: false };
  return ask(`${verb} ${count(total, 'message')} in ${where}?`, content, verb, async ({ to, create, limit }) => {
    if (to && !create) await checkTarget(to);
    // After a failure the operator may try again, which must not repeat the parts that are done.
    for (; chosen.length > 0; chosen.shift()) {
      /** @type {Api.Outcome} */
      const each = await change('POST', path`queues/${chosen[0].queue}/${action}`, {
        to,
        ...chosen[0].which,
        ...(limit && { limit: Number(limit) }),
      }).catch(error => {
        throw outcome.done > 0 ? new Error(`${past[action]} ${count(outcome.done, 'message')}, and then: ${reason(error)}`) : error;
      });
      outcome.done += each.done;
      outcome.in_flight += each.in_flight;
      outcome.stranded += each.stranded;
      outcome.created ||= each.created;
    }
    if (outcome.done === 0)
      throw new Error(`No message was ${past[action].toLowerCase()}.${left(outcome) || ' Whatever was chosen has left the queue.'}`);
    return `${past[action]} ${count(outcome.done, 'message')}.${outcome.created ? ` Created ${to}.` : ''}${left(outcome)}`;
  });
}

/** @type {<Field extends string>(parts: Record<Field, number>[], field: Field) => number} */
const sum = (parts, field) => parts.reduce((total, part) => total + part[field], 0);

/**
 * @param {Action} action
 * @param {Part} part
 */
async function countPart(action, { queue, message, selector }) {
  // Dead letters from several queues of one virtual topic share their id.
  /** @type {Api.MessageCount} */
  const found = await search(path`queues/${queue}/count`, { selector, id: message?.id, position: message?.position });
  const damaged = action === 'purge' ? found.damaged : 0;
  const held = action === 'copy' ? 0 : found.in_flight;
  const chosen = found.waiting + found.in_flight - held + damaged;
  // The limit keeps it to the number that was agreed to. Only a purge without one gives up damaged messages.
  const which = message
    ? { ids: [message.id], position: message.position }
    : { selector: selector || undefined, limit: damaged ? undefined : chosen };
  return { queue, which, chosen, held, damaged };
}

/** @type {(action: Action, total: number, origin?: string) => string} */
function consequence(action, total, origin) {
  const one = total === 1;
  return {
    purge: 'This cannot be undone.',
    move: one ? 'It leaves this queue.' : 'They leave this queue, and keep their order.',
    copy: one ? 'The original stays in this queue.' : 'The originals stay in this queue.',
    retry: origin ? `${one ? 'It goes' : 'They go'} back to ${origin}.` : 'Each dead letter goes back to where it failed. Any other message stays.',
  }[action];
}

/** @param {number} total */
const limitField = total =>
  h('details', null, h('summary', null, 'Only the first few'), field('How many', h('input', { name: 'limit', type: 'number', min: 1, max: total })));

export const targetFields = () => [
  field('To queue', h('input', { name: 'to', required: true, placeholder: 'A queue, or topic://NAME' })),
  choice('Create it if it does not exist', { name: 'create' }),
];

/**
 * checkTarget keeps a mistyped name from making a destination.
 * @param {string} name
 */
export async function checkTarget(name) {
  const kind = name.trim().startsWith('topic://') ? 'topic' : 'queue';
  if (!(await find(path`${kind}s/${name.trim()}`))) throw new Error(`There is no ${kind} ${name.trim()}. Correct the name, or choose to create it.`);
}

/** @param {{ in_flight: number, stranded: number }} outcome */
const left = ({ in_flight: held, stranded }) =>
  `${held ? ` Left ${number(held)} that consumers hold.` : ''}${stranded ? ` Left ${number(stranded)} with nowhere to go.` : ''}`;
