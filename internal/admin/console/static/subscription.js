// Durable subscriptions: their table, and the page of one.

import { change, find, get, isAdmin, path } from './api.js';
import { Browser } from './browser.js';
import { actionButton, ask, growthCheck, paragraphs } from './dialog.js';
import { badge, facts, fill, h, tile } from './dom.js';
import { age, bytes, count, number, selectorText, time } from './format.js';
import { clientLink, connectionHref, destinationLink, named, subscriptionHref } from './links.js';
import { subjectPage } from './page.js';
import { here, href } from './place.js';
import { stateOf } from './reading.js';
import { actions, amount, prose, state, subject, text } from './rows.js';
import { Table } from './table.js';

/** @param {Api.Subscription} s */
const stateBadge = s =>
  s.active ? badge('active', 'good', connectionHref(s.connection_id)) : badge(`offline for ${age(s.offline_since)}`, 'warn', subscriptionHref(s));

/** @param {Api.Subscription} s */
function confirmDelete({ client_id, name, topic, pending, in_flight }) {
  const content = paragraphs(
    `It subscribes to the topic ${topic}.`,
    `Its backlog of ${count(pending + in_flight, 'message')} will be deleted too. This cannot be undone.`,
  );
  const check = growthCheck(pending + in_flight);
  return ask(`Delete the subscription ${name} of client ${client_id}?`, content, 'Delete', async () => {
    /** @type {Api.Subscription} */
    const now = await get('subscription', { client_id, name });
    check(now.pending + now.in_flight);
    await change('POST', 'unsubscribe', { client_id, name });
    if (here().section === 'subscriptions') location.hash = href('topics');
    return `Deleted the subscription ${name} of ${client_id}.`;
  });
}

/** @param {Api.Subscription} s */
const deleteButton = s => isAdmin() && !s.active && actionButton('Delete', () => confirmDelete(s), 'danger');

/** @type {(placement: import('./table.js').Placement) => Table<Api.Subscription>} */
export const subscriptionTable = placement =>
  new Table({
    source: 'subscriptions',
    key: s => JSON.stringify([s.client_id, s.name]),
    sort: '-pending',
    empty: 'No durable subscriptions.',
    columns: [
      subject('Name', 'name', s => named(s.name, subscriptionHref(s))),
      text('Client', 'client_id', s => (s.active ? clientLink(s) : named(s.client_id))),
      text('Topic', 'topic', s => destinationLink(`topic://${s.topic}`)),
      prose('Selector', 'selector', s => s.selector && h('code', { class: 'clipped' }, selectorText(s.selector))),
      state('State', 'active', stateBadge),
      amount('Pending', 'pending', { to: s => subscriptionHref(s, { at: 'messages' }) }),
      amount('Stored', 'store_bytes', { format: bytes }),
      actions(deleteButton),
    ],
    ...placement,
  });

/**
 * @param {string} client_id
 * @param {string} name
 */
export function subscriptionPage(client_id, name) {
  const query = { client_id, name };
  const tiles = h('div', { class: 'tiles' });
  const about = h('section', { class: 'card padded first' });
  const browser = new Browser({ route: 'subscription', query, exportRoute: path`subscriptions/${client_id}/${name}` });
  return subjectPage({
    kind: 'Durable subscription',
    name,
    missing: `The client ${client_id} has no durable subscription of this name.`,
    content: [tiles, about, browser.node],
    /** @returns {Promise<Api.Subscription | null>} */
    load: () => find('subscription', query),
    follow: s => browser.follow(stateOf(s.pending, s.in_flight, s.enqueued, s.dequeued)),
    show(s) {
      const past = { href: href('trace', { destination: `topic://${s.topic}` }) };
      fill(
        tiles,
        tile('Pending', number(s.pending), { href: subscriptionHref(s, { at: 'messages' }) }),
        tile('In flight', number(s.in_flight), { href: subscriptionHref(s, { in_flight: true, at: 'messages' }) }),
        tile('Enqueued', number(s.enqueued), past),
        tile('Dequeued', number(s.dequeued), past),
        tile('Stored', bytes(s.store_bytes), { href: href('storage', { search: `${client_id}:${name}` }) }),
      );
      fill(
        about,
        facts([
          ['Client', s.active ? clientLink(s) : client_id],
          ['Topic', destinationLink(`topic://${s.topic}`)],
          ['Selector', s.selector && h('code', null, selectorText(s.selector))],
          ['Offline since', time(s.offline_since)],
        ]),
      );
      return { states: stateBadge(s), buttons: deleteButton(s) };
    },
  });
}
