// One message in full: its headers, its properties and its body.

import { fromBase64, hexDump, readableText } from './binary.js';
import { actionButton } from './dialog.js';
import { button, facts, fill, h } from './dom.js';
import { bytes, causeText, literal, time } from './format.js';
import { indented } from './indent.js';
import { destinationLink } from './links.js';

/** @import { Content } from './dom.js' */

// A browser grows slow with more than this in a page. The rest can be downloaded.
export const maxShownBytes = 1 << 20;
const maxHexBytes = 64 << 10;
const maxShownValues = 1000;

/**
 * preview is a body in one line.
 * @param {Api.Message} m
 */
export function preview(m) {
  const kind = `${m.kind}, ${bytes(m.body_bytes)}`;
  if (m.body == null) return m.kind === 'plain' ? 'no body' : kind;
  if (m.kind === 'text' || m.kind === 'blob') return String(m.body);
  if (m.kind === 'bytes') return readableText(fromBase64(String(m.body))) || kind;
  return m.kind === 'object' ? kind : literal(m.body);
}

// The broker adds these to a dead letter, and a retry removes them.
export const deadLetterProperties = ['dlqDeliveryFailureCause', 'originalExpiration', 'originalDeliveryMode'];

/** @param {Api.Message} m */
export const ownProperties = m => Object.entries(m.properties).filter(([name]) => m.cause == null || !deadLetterProperties.includes(name));

/**
 * @param {Api.Message} m
 * @param {() => Promise<undefined>} [download] saves the whole body.
 */
export function messageView(m, download) {
  const properties = ownProperties(m);
  return h(
    'div',
    { class: 'message' },
    facts([
      ['Cause', m.cause != null && h('span', { title: m.cause }, causeText(m.cause))],
      ['Came from', m.original_destination && destinationLink(m.original_destination)],
      ['Sent', time(m.timestamp)],
      ['Expires', time(m.expires)],
      ['First expiry', m.cause != null && Number(m.properties.originalExpiration) > 0 && time(Number(m.properties.originalExpiration))],
      ['First sent as', m.cause != null && m.properties.originalDeliveryMode === 'NON_PERSISTENT' && 'not persistent'],
      ['Delivery', `${m.persistent ? 'persistent' : 'not persistent'}, priority ${m.priority}`],
      ['Redeliveries', m.redeliveries > 0 && m.redeliveries],
      ['Correlation id', m.correlation_id],
      ['Reply to', m.reply_to && destinationLink(m.reply_to)],
      ['Type', m.type],
      ['Group', m.group],
      ['User', m.user],
      ['Unreadable', m.error],
    ]),
    properties.length > 0 && valueTable('Property', properties, m.property_types),
    bodyView(m, download),
  );
}

/** @type {(title: string, entries: [string, unknown][], types?: Record<string, string>) => Content} */
function valueTable(title, entries, types) {
  const head = [title, types && 'Type', 'Value'].map(text => text && h('th', { scope: 'col' }, text));
  const rows = entries
    .slice(0, maxShownValues)
    .map(([name, value]) =>
      h('tr', null, h('td', null, name), types && h('td', { class: 'dim' }, types[name]), h('td', null, h('code', null, literal(value)))),
    );
  return [
    h('table', { class: 'values' }, h('thead', null, h('tr', null, head)), h('tbody', null, rows)),
    entries.length > maxShownValues && h('p', { class: 'note' }, `These are the first ${maxShownValues} of ${entries.length}.`),
  ];
}

/** @type {(m: Api.Message, download?: () => Promise<undefined>) => Content} */
function bodyView(m, download) {
  const views = Object.entries(viewsOf(m));
  const shown = h('div');
  const tabs = views.map(([name], i) => button(name, () => choose(i)));
  /** @param {number} chosen */
  function choose(chosen) {
    for (const [i, tab] of tabs.entries()) tab.ariaPressed = String(i === chosen);
    fill(shown, views[chosen]?.[1]());
  }
  choose(0);
  const hasBody = m.kind !== 'plain';
  return [
    h(
      'div',
      { class: 'bar' },
      h('h3', null, hasBody ? ['Body ', h('span', { class: 'dim' }, `${m.kind}, ${bytes(m.body_bytes)}`)] : 'No body'),
      tabs.length > 1 && h('div', { class: 'tabs' }, tabs),
      hasBody && download && actionButton('Download', download),
    ),
    m.truncated && h('p', { class: 'note' }, `The body is too large to show whole.${download ? ' Download it for the rest.' : ''}`),
    shown,
  ];
}

/**
 * viewsOf returns the ways to show a body, the most likely first.
 * @type {(m: Api.Message) => Record<string, () => Content>}
 */
function viewsOf(m) {
  /** @type {(text: string, kind?: string) => HTMLElement} */
  const block = (text, kind) => h('pre', { tabindex: 0, class: kind }, text);
  if (m.body == null) return {};
  if (typeof m.body === 'object') {
    const entries = Object.entries(m.body);
    return { Table: () => valueTable(m.kind === 'map' ? 'Name' : 'Item', entries, m.body_types), JSON: () => block(literal(m.body, 2)) };
  }
  const isBinary = m.kind === 'bytes' || m.kind === 'object';
  const content = isBinary ? fromBase64(String(m.body)) : new TextEncoder().encode(String(m.body));
  const readable = isBinary ? readableText(content) : String(m.body);
  const formatted = readable && indented(readable);
  const Text = () => block(readable ?? new TextDecoder().decode(content));
  const Hex = () => [
    block(hexDump(content.subarray(0, maxHexBytes)), 'hex'),
    content.length > maxHexBytes && h('p', { class: 'note' }, `These are the first ${bytes(maxHexBytes)}.`),
  ];
  if (formatted) return { Formatted: () => block(formatted), Text, Hex };
  return readable == null ? { Hex, Text } : { Text, Hex };
}
