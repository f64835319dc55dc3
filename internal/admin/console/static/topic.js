// The page of one topic.

import { change, find, get, isAdmin, path } from './api.js';
import { Charts } from './chart.js';
import { consumerTable } from './clients.js';
import { sendButton } from './compose.js';
import { counterTiles, takesSends } from './destinations.js';
import { actionButton, ask, growthCheck, paragraphs } from './dialog.js';
import { fill, h, tile } from './dom.js';
import { count, number } from './format.js';
import { qualified, topicHref } from './links.js';
import { subjectPage } from './page.js';
import { href } from './place.js';
import { subscriptionTable } from './subscription.js';

/** @param {string} name */
const deleteButton = name =>
  actionButton(
    'Delete',
    async () => {
      /** @type {() => Promise<Api.Subscriptions>} */
      const load = () => get('subscriptions', { destination: qualified('topic', name), limit: 10_000 });
      /** @type {[Api.Destination, Api.Subscriptions]} */
      const [topic, { items }] = await Promise.all([get(path`topics/${name}`), load()]);
      const own = items.filter(s => `topic://${s.topic}` === qualified('topic', name));
      /** @param {Api.Subscription[]} subscriptions */
      const backlog = subscriptions => subscriptions.reduce((total, s) => total + s.pending + s.in_flight, 0);
      const check = growthCheck(backlog(items));
      const content = [
        paragraphs(
          own.length > 0
            ? `Its ${count(own.length, 'durable subscription')} will be deleted too, with ${count(backlog(own), 'message')}:`
            : 'It has no durable subscription of its own.',
        ),
        own.length > 0 &&
          h(
            'ul',
            { class: 'long' },
            own.map(s => h('li', null, `${s.name} of client ${s.client_id}`)),
          ),
        paragraphs(
          items.length > own.length &&
            `${count(items.length - own.length, 'subscription')} to a pattern or a list will stay, but lose what this topic has sent: up to ${count(backlog(items) - backlog(own), 'message')}.`,
          topic.consumers > 0 && 'It can be deleted only while no subscriber is connected to it.',
          'This cannot be undone.',
        ),
      ];
      return ask(`Delete the topic ${name}?`, content, 'Delete', async () => {
        check(backlog((await load()).items));
        await change('DELETE', path`topics/${name}`);
        location.hash = href('topics');
        return `Deleted ${name}.`;
      });
    },
    'danger',
  );

/** @param {string} name */
export function topicPage(name) {
  const query = { destination: qualified('topic', name) };
  const tiles = h('div', { class: 'tiles' });
  const charts = new Charts('Backlog', path`topics/${name}/samples`);
  const subscribers = consumerTable({
    title: 'Connected subscribers',
    name: 'consumers',
    query,
    limit: 20,
    empty: 'Nobody is connected to this topic, by its name or by a pattern.',
  });
  const subscriptions = subscriptionTable({ title: 'Durable subscriptions', name: 'subscriptions', query, limit: 20 });
  return subjectPage({
    kind: 'Topic',
    name,
    missing: 'There is no topic of exactly this name.',
    content: [tiles, charts.node, subscribers.node, subscriptions.node],
    /** @returns {Promise<Api.Destination | null>} */
    load: () => find(path`topics/${name}`),
    follow: t => Promise.all([charts.refresh(t), subscribers.refresh(), subscriptions.refresh()]),
    show(t) {
      fill(
        tiles,
        tile('Backlog', number(t.size), { href: topicHref(name, { at: 'consumers' }) }),
        counterTiles('topic', t),
        tile('Discarded', number(t.discarded), { href: href('advisories', { ...query, search: 'MessageDiscarded' }) }),
      );
      return { name: t.name, buttons: isAdmin() && takesSends(t) && [sendButton('topic', t.name), deleteButton(t.name)] };
    },
  });
}
