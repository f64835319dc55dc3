// Dead letters, by cause and origin.

import { get, isAdmin, path, reason, search } from './api.js';
import { Browser } from './browser.js';
import { queueTable } from './destinations.js';
import { actionButton } from './dialog.js';
import { facts, fill, h, heading } from './dom.js';
import { bytes, causeText, count, time } from './format.js';
import { destinationLink, queueHref, queueLink } from './links.js';
import { order } from './orders.js';
import { href } from './place.js';
import { queueState, Reading } from './reading.js';
import { actions, amount, subject, text } from './rows.js';
import { Table } from './table.js';
import { exportButton } from './transfer.js';

/** @import { Action } from './orders.js' */
/** @import { Page } from './page.js' */

/** @param {Api.DeadLetterGroup} g */
const groupHref = g => href(path`dead-letters/${g.id}`);

/** @param {Api.DeadLetterGroup} g */
const causeOf = g => causeText(g.cause) || 'No cause is recorded';

/** @param {Api.DeadLetterGroup} g */
function groupButtons(g) {
  const which = g.cause.includes('…') ? 'whose causes differ where this shows …' : 'with the cause';
  const known = { about: `These are the ones from ${g.origin} ${which}: ${causeOf(g)}`, origin: g.origin };
  /** @type {(label: string, action: Action, tone?: string) => HTMLElement} */
  const orderButton = (label, action, tone) => actionButton(label, () => order(action, [{ queue: g.queue, selector: g.selector }], known), tone);
  return isAdmin() && [g.cause && orderButton('Retry', 'retry'), orderButton('Move', 'move'), orderButton('Purge', 'purge', 'danger')];
}

/**
 * followGroups reads the groups again when a dead-letter queue changes. It calls show with them, or with why it cannot.
 * @param {(groups: Api.DeadLetterGroups | string) => unknown} show
 */
function followGroups(show) {
  const reading = new Reading(async signal => {
    /** @type {Api.DeadLetterGroups | string} */
    const groups = await search('dead-letters', {}, signal).catch(reason);
    if (!signal.aborted) show(groups);
    return typeof groups !== 'string';
  });
  return {
    note: reading.note,
    async refresh() {
      /** @type {Api.Destinations} */
      const { items } = await get('queues', { dead_letters: true, sort: '-size', limit: 1000 });
      const state = `of ${items.map(queueState)}`;
      await reading.follow(state);
      return state;
    },
  };
}

/** @returns {Page} */
export function deadLettersPage() {
  /** @type {Api.DeadLetterGroup[] | undefined} */
  let known;
  /** @type {Table<Api.DeadLetterGroup>} */
  const table = new Table({
    title: 'By cause and origin',
    source: () => known ?? [],
    key: g => g.id,
    sort: '-count',
    limit: 20,
    empty: 'No dead letters.',
    columns: [
      subject('Cause', 'cause', g => h('a', { href: groupHref(g), class: 'clipped' }, causeOf(g))),
      text('Failed in', 'origin', g => destinationLink(g.origin)),
      text('Now in', 'queue', g => queueLink(g.queue)),
      text('Last sent', 'newest', g => time(g.newest)),
      amount('Messages', 'count', { to: groupHref }),
      actions(groupButtons),
    ],
  });
  const leftOut = h('p', { class: 'note' });
  const groups = followGroups(answer => {
    if (typeof answer === 'string') {
      known = undefined;
      return table.rows.show([], answer);
    }
    known = answer.items;
    fill(
      leftOut,
      answer.hidden > 0 && `This leaves out ${count(answer.hidden, 'message')} that you may not read. `,
      answer.ungrouped > 0 && `This leaves out ${count(answer.ungrouped, 'message')} that would have made too many groups. Their queues list them.`,
    );
    return table.refresh();
  });
  table.rows.node.before(groups.note, leftOut);
  const queues = queueTable({
    title: 'Dead-letter queues',
    name: 'queues',
    query: { dead_letters: true },
    limit: 10,
    empty: 'No dead-letter queues.',
    columns: [
      subject('Queue', 'name', q => queueLink(q.name)),
      amount('Depth', 'size', { to: q => queueHref(q.name, { at: 'messages' }) }),
      amount('Stored', 'store_bytes', { format: bytes }),
      actions(q => isAdmin() && q.size > 0 && actionButton('Retry all', () => order('retry', [{ queue: q.name }]))),
    ],
  });
  return {
    nodes: [heading('Dead letters'), table.node, queues.node],
    refresh: () => Promise.all([groups.refresh(), queues.refresh(), known && table.refresh()]),
  };
}

/** @type {(id: string) => Page} */
export function deadLetterGroupPage(id) {
  const buttons = h('div', { class: 'bar' });
  const about = h('div', { class: 'padded' }, 'Looking…');
  const messages = h('div');
  /** @type {Browser | undefined} */
  let browser;
  const groups = followGroups(answer => {
    const g = typeof answer === 'string' ? undefined : answer.items.find(each => each.id === id);
    fill(buttons, g && [exportButton(path`queues/${g.queue}`, () => g.selector), groupButtons(g)]);
    messages.hidden = !g;
    if (!g)
      return fill(
        about,
        typeof answer === 'string' ? answer : ['None of these dead letters is left. ', h('a', { href: href('dead-letters') }, 'See the others')],
      );
    browser ??= new Browser({ route: path`queues/${g.queue}`, queue: g.queue, deadLetters: g.cause.includes('…'), selector: g.selector });
    if (!messages.hasChildNodes()) messages.append(browser.node);
    const sent = time(g.oldest) === time(g.newest) ? time(g.oldest) : `from ${time(g.oldest)} to ${time(g.newest)}`;
    fill(
      about,
      facts([
        ['Cause', causeOf(g)],
        ['Failed in', destinationLink(g.origin)],
        ['Now in', queueLink(g.queue)],
        ['Messages', count(g.count, 'message')],
        ['Sent', sent],
      ]),
    );
  });
  return {
    title: 'Dead letters',
    nodes: [heading('Dead letters of one cause', buttons), h('section', { class: 'card' }, groups.note, about), messages],
    async refresh() {
      const state = await groups.refresh();
      if (!messages.hidden) await browser?.follow(state);
    },
  };
}
