// Names, and the pages that they lead to.

import { listedName, path } from './api.js';
import { h } from './dom.js';
import { href } from './place.js';

/** @import { Query } from './api.js' */

/** @type {(queue: string, query?: Query) => string} */
export const queueHref = (queue, query) => href(path`queues/${queue}`, query);

/** @type {(topic: string, query?: Query) => string} */
export const topicHref = (topic, query) => href(path`topics/${topic}`, query);

/** @type {(id: string, query?: Query) => string} */
export const connectionHref = (id, query) => href(path`connections/${id}`, query);

/** @type {(subscription: { client_id: string, name: string }, query?: Query) => string} */
export const subscriptionHref = ({ client_id, name }, query) => href(path`subscriptions/${client_id}/${name}`, query);

/** @param {string} id */
export const jobHref = id => href(path`jobs/${id}`);

/**
 * qualified is a listed name with its prefix, as a parameter takes it that may be a queue or a topic.
 * @type {(kind: string, listed: string) => string}
 */
export const qualified = (kind, listed) => (/^(temp-)?(queue|topic):\/\//.test(listed) ? listed : `${kind}://${listed}`);

/**
 * named shows a name, as a link if it has somewhere to lead. A long one wraps after its dots, and a very
 * long one loses its middle, since it is the end that tells such names apart.
 * @type {(text: string, to?: string) => HTMLElement}
 */
export function named(text, to) {
  const characters = [...text];
  const shown = characters.length > 90 ? `${characters.slice(0, 30).join('')}…${characters.slice(-55).join('')}` : text;
  const segments = characters.length > 30 ? shown.split(/(?<=\.)/).map((segment, i) => [i > 0 && h('wbr'), segment]) : shown;
  return h(to ? 'a' : 'span', { class: 'name', href: to, title: shown !== text && text }, segments);
}

/** @param {string} queue */
export const queueLink = queue => named(queue, queueHref(queue));

/** @type {(client: { connection_id: string, client_id: string }) => HTMLElement} */
export const clientLink = ({ connection_id, client_id }) => named(client_id || connection_id, connectionHref(connection_id));

/**
 * pageOf takes a name with its prefix. A pattern or a list has no page.
 * @param {string} destination
 */
function pageOf(destination) {
  const [, temporary, kind, own] = /^(temp-)?(queue|topic):\/\/([^*>,]*)$/s.exec(destination) ?? [];
  return kind ? { kind, listed: temporary ? destination : listedName(kind, own) } : undefined;
}

/** @type {(destination: string, query?: Query) => string | undefined} */
export function destinationHref(destination, query) {
  const page = pageOf(destination);
  return page && href(path`${page.kind}s/${page.listed}`, query);
}

/**
 * With short, destinationLink leaves out a queue's prefix.
 * @param {string} destination
 */
export function destinationLink(destination, { short = false } = {}) {
  const page = pageOf(destination);
  return named(short && page?.kind === 'queue' ? page.listed : destination, destinationHref(destination));
}
