// The record of trouble, and the routine events of the moment.

import { get } from './api.js';
import { badge, card, h, heading } from './dom.js';
import { selectorText, time } from './format.js';
import { destinationLink, named } from './links.js';
import { href, hrefWith } from './place.js';
import { amount, prose, Rows, state, text } from './rows.js';
import { Table } from './table.js';

/** @import { Content } from './dom.js' */

/** @type {(name: Content, others: boolean) => Content} */
const andOthers = (name, others) => [name, others && h('span', { class: 'dim' }, ' and others')];

/** @param {Api.Trouble} e */
function whatHappened(e) {
  const notes = [e.count > 1 && `first at ${time(e.since)}`, e.ended && `over at ${time(e.ended)}`].filter(Boolean);
  return [selectorText(e.text), notes.length > 0 && h('span', { class: 'dim' }, ` (${notes.join(', ')})`)];
}

/** @returns {import('./page.js').Page} */
export function advisoriesPage() {
  /** @type {Table<Api.Trouble>} */
  const trouble = new Table({
    title: 'Trouble',
    source: 'trouble',
    filters: { destination: name => `of ${name}` },
    key: e => `${e.kind} ${e.since}`,
    sort: '-time',
    limit: 20,
    empty: 'No trouble is on record.',
    columns: [
      text('Latest', 'time', e => time(e.time)),
      state('Kind', 'kind', e => [
        badge(e.kind, e.ended ? 'warn' : 'bad', hrefWith({ search: e.kind, page: '' })),
        e.reason && badge(e.reason, 'dim', hrefWith({ search: e.reason, page: '' })),
      ]),
      text('Destination', 'destination', e => e.destination && andOthers(destinationLink(e.destination, { short: true }), e.other_destinations)),
      text('Client', 'client_id', e => e.client_id && andOthers(named(e.client_id, href('connections', { search: e.client_id })), e.other_clients)),
      prose('What happened', 'text', e => [whatHappened(e), h('small', null, [e.user, e.address].filter(Boolean).join(' at '))]),
      amount('Times', 'count', { to: e => (e.kind === 'MessageDLQd' ? href('dead-letters', { search: e.destination }) : undefined) }),
    ],
  });
  /** @type {Rows<Api.Event>} */
  const routine = new Rows(
    [
      text('Time', undefined, e => time(e.time)),
      state('Advisory', undefined, e => badge(e.kind, 'dim')),
      text('Destination', undefined, e => e.destination && destinationLink(e.destination, { short: true })),
      prose('What happened', undefined, whatHappened),
    ],
    e => String(e.number),
    'Nothing yet.',
  );
  return {
    nodes: [heading('Advisories'), trouble.node, card('Routine events, while this page is open', routine.node)],
    async refresh() {
      /** @type {[Api.Events, unknown]} */
      const [{ items }] = await Promise.all([get('advisories').catch(error => routine.fail(error)), trouble.refresh()]);
      routine.show(
        items
          .filter(e => !e.trouble)
          .reverse()
          .slice(0, 200),
      );
    },
  };
}
