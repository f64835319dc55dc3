// Purge, move, copy and retry.

import { change, find, path, search } from './api.js';
import { ask, paragraphs } from './dialog.js';
import { h } from './dom.js';
import { count, number } from './format.js';

const past = { purge: 'Deleted', move: 'Moved', copy: 'Copied', retry: 'Retried' };

// order asks, and then acts on one message, or else on those that the selector matches. It resolves to the outcome in words.
/**
 * @param {keyof past} action
 * @param {string} queue
 * @param {{ message?: Api.Message, selector?: string }} choice
 */
export async function order(action, queue, { message, selector }) {
  // Dead letters from several queues of one virtual topic share their id.
  /** @type {Api.MessageCount} */
  const found = await search(path`queues/${queue}/count`, { selector, id: message?.id, position: message?.position });
  const damaged = action === 'purge' ? found.damaged : 0;
  const held = action === 'copy' ? 0 : found.in_flight;
  const chosen = found.waiting + found.in_flight - held + damaged;
  if (chosen === 0 && held > 0) throw new Error(`consumers hold ${message ? 'that message' : `all ${number(held)}`}.`);
  if (chosen === 0) throw new Error(message ? `that message is no longer in ${queue}.` : `${queue} has no such messages.`);

  // The limit keeps it to the number that was agreed to. Only a purge without one gives up damaged messages.
  const which = message
    ? { ids: [message.id], position: message.position }
    : { selector: selector || undefined, limit: damaged ? undefined : chosen };
  const verb = message && action === 'purge' ? 'Delete' : action[0].toUpperCase() + action.slice(1);
  const content = [
    paragraphs(
      message?.id,
      selector && `These are the ones that match ${selector}.`,
      consequence(action, message),
      damaged > 0 && `That includes ${count(damaged, 'damaged message')}.`,
      held > 0 && `Consumers hold another ${number(held)}, which will stay.`,
    ),
    (action === 'move' || action === 'copy') && targetFields(),
  ];
  return ask(`${verb} ${count(chosen, 'message')} in ${queue}?`, content, verb, async ({ to, create }) => {
    if (to && !create) await checkTarget(to.trim());
    /** @type {Api.Outcome} */
    const outcome = await change('POST', path`queues/${queue}/${action}`, { to, ...which });
    if (outcome.done === 0)
      throw new Error(`No message was ${past[action].toLowerCase()}.${left(outcome) || ' Whatever was chosen has left the queue.'}`);
    return `${past[action]} ${count(outcome.done, 'message')}.${outcome.created ? ` Created ${to}.` : ''}${left(outcome)}`;
  });
}

/** @type {(action: keyof past, message?: Api.Message) => string} */
function consequence(action, message) {
  const origin = message?.original_destination;
  return {
    purge: 'This cannot be undone.',
    move: 'They leave this queue, and keep their order.',
    copy: 'The originals stay in this queue.',
    retry: origin ? `It goes back to ${origin}.` : 'Each dead letter goes back to where it failed. Any other message stays.',
  }[action];
}

const targetFields = () => [
  h('label', null, 'To queue', h('input', { name: 'to', required: true })),
  h('label', { class: 'choice' }, h('input', { type: 'checkbox', name: 'create' }), 'Create it if it does not exist'),
];

/** @param {string} name */
async function checkTarget(name) {
  const kind = name.startsWith('topic://') ? 'topic' : 'queue';
  if (!(await find(path`${kind}s/${name}`))) throw new Error(`There is no ${kind} ${name}. Correct the name, or choose to create it.`);
}

/** @param {Api.Outcome} outcome */
const left = ({ in_flight: held, stranded }) =>
  `${held ? ` Left ${number(held)} that consumers hold.` : ''}${stranded ? ` Left ${number(stranded)} with nowhere to go.` : ''}`;
