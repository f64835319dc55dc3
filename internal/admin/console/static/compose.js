// Sending a new message, and editing one that is in a queue.

import { change, path, reason, search } from './api.js';
import { bodyEditor } from './bodyeditor.js';
import { actionButton, ask, choice, field, menu, paragraphs } from './dialog.js';
import { h } from './dom.js';
import { count, milliseconds, time } from './format.js';
import { qualified } from './links.js';
import { deadLetterProperties } from './message.js';
import { checkTarget, targetFields } from './orders.js';
import { propertyTypes, textOf, unlessChanged, valueEditor } from './values.js';

/** @import { Content } from './dom.js' */
/** @typedef {Partial<Api.WholeMessage>} Whole */

/** @type {(original: Whole, ...others: Content[]) => { node: Node, read: () => object }} */
function headerEditor(original, ...others) {
  /** @type {(name: keyof Whole, label: string, attributes?: import('./dom.js').Attributes) => { node: Node, read: () => [string, unknown] }} */
  function header(name, label, attributes) {
    const value = original[name];
    const input = h('input', { name, value: typeof value === 'number' ? value : textOf(value), ...attributes });
    const typed = () => (input.type === 'number' ? Number(input.value) : input.value);
    const read = unlessChanged([input], value, () => (input.value === '' ? undefined : typed()));
    return { node: field(label, input), read: () => [name, read()] };
  }
  const headers = [
    header('correlation_id', 'Correlation id'),
    header('reply_to', 'Reply to', { placeholder: 'A queue, or topic://NAME' }),
    header('type', 'Type'),
    header('priority', 'Priority, from 0 to 9', { type: 'number', placeholder: '4' }),
    header('group', 'Group'),
    header('group_sequence', 'Sequence in the group', { type: 'number' }),
  ];
  const persistent = menu('persistent', { true: 'Persistent', false: 'Not persistent' }, String(original.persistent ?? true));
  const fields = h(
    'div',
    { class: 'grid' },
    headers.map(each => each.node),
    field('Delivery', persistent),
    others,
  );
  return {
    node: h('details', null, h('summary', null, 'Headers'), fields),
    read: () => ({ ...Object.fromEntries(headers.map(each => each.read())), persistent: persistent.value === 'true' }),
  };
}

/**
 * messageEditor passes on all of the original that it does not show.
 * @param {Whole} original
 * @param {Content[]} others are shown among the headers.
 */
function messageEditor(original, ...others) {
  const body = bodyEditor(original);
  const headers = headerEditor(original, ...others);
  const all = Object.entries(original.properties ?? {});
  const brokers = all.filter(([name]) => deadLetterProperties.includes(name));
  const properties = valueEditor(
    { noun: 'property', types: propertyTypes, isNamed: true },
    all.filter(entry => !brokers.includes(entry)),
  );
  const readProperties = () => Object.fromEntries([...brokers, ...properties.read()]);
  return {
    node: [
      body.node,
      h('h3', null, 'Properties'),
      original.raw_properties ? paragraphs('They cannot be shown, and stay as they are.') : properties.node,
      headers.node,
    ],
    read: async () => ({
      ...original,
      ...headers.read(),
      ...(await body.read()),
      properties: original.raw_properties ? undefined : readProperties(),
    }),
  };
}

/** @type {(kind: string, name: string) => HTMLElement} */
export const sendButton = (kind, name) =>
  actionButton('Send', () => {
    const editor = messageEditor(
      { body: '' },
      field('Time to live', h('input', { name: 'ttl', placeholder: 'Such as 30s, 5m or 2h' })),
      field('Deliver after', h('input', { name: 'delay', placeholder: 'Such as 30s, 5m or 2h' })),
      field('Copies', h('input', { name: 'copies', type: 'number', placeholder: '1' })),
    );
    /** @param {Record<string, string>} fields */
    async function send({ ttl, delay, copies }) {
      const draft = { message: await editor.read(), ttl_ms: milliseconds(ttl), delay_ms: milliseconds(delay), count: Number(copies || 1) };
      /** @type {Api.Sent} */
      const { id, ids } = await change('POST', path`${kind}s/${name}/messages`, draft);
      const later = draft.delay_ms > 0 ? `, for delivery at ${time(Date.now() + draft.delay_ms)}` : '';
      return `Sent ${ids.length > 1 ? count(ids.length, 'message') : id}${later}.`;
    }
    return ask(`Send a message to ${name}`, editor.node, 'Send', send, { wide: true });
  });

/**
 * editButton edits and resends messages, one after another, until the operator cancels.
 * @type {(queue: string, messages: Api.Message[]) => HTMLElement}
 */
export const editButton = (queue, messages) =>
  actionButton('Edit', async () => {
    const outcomes = [];
    for (const [i, message] of messages.entries()) {
      const which = messages.length > 1 ? `message ${i + 1} of ${messages.length}` : '1 message';
      const outcome = await edit(queue, message, which).catch(error => {
        throw i > 0 ? new Error(`after resending ${count(i, 'message')}: ${reason(error)}`) : error;
      });
      if (!outcome) break;
      outcomes.push(outcome);
    }
    if (outcomes.length === 0) return undefined;
    return `Resent ${count(outcomes.length, 'edited message')} to ${[...new Set(outcomes)].join(', ')}.`;
  });

/**
 * edit resolves to where the message went.
 * @type {(queue: string, listed: Api.Message, which: string) => Promise<string | undefined>}
 */
async function edit(queue, { id, position, cause, original_destination }, which) {
  /** @type {Whole | null} */
  const original = await search(path`queues/${queue}/export`, { id, position });
  if (!original) throw new Error(`${id} is no longer in ${queue}.`);
  const editor = messageEditor(
    original,
    original.expires && choice(`Keep its expiry, at ${time(original.expires)}`, { name: 'expires', checked: true }),
  );
  const canRetry = cause != null && Boolean(original_destination);
  const where = menu('where', {
    ...(canRetry && { retry: `Back to ${original_destination}` }),
    same: `To the end of ${queue}`,
    other: 'To another destination',
  });
  const target = h('div', { class: 'fields' });
  where.onchange = () => target.replaceChildren(...(where.value === 'other' ? targetFields() : []));
  const content = [
    paragraphs(`The edited message takes the place of ${id} in one step, and keeps its id. The original is not kept.`),
    field('Send it', where),
    target,
    editor.node,
  ];
  /** @param {Record<string, string>} fields */
  async function resend({ to, create, expires }) {
    if (to && !create) await checkTarget(to);
    const edited = await editor.read();
    const message = { ...edited, destination: qualified('queue', to?.trim() ?? queue), expires: expires && edited.expires };
    /** @type {Api.Replaced} */
    const { destination } = await change('POST', path`queues/${queue}/replace`, { message, retry: where.value === 'retry' });
    return destination;
  }
  return ask(`Edit and resend ${which}`, content, 'Resend', resend, { wide: true });
}
