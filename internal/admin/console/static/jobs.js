// Scheduled messages, and those that wait for a redelivery delay: their table, and the page of one.

import { change, download, find, isAdmin, path, session } from './api.js';
import { actionButton, ask, paragraphs } from './dialog.js';
import { badge, facts, fill, h, heading } from './dom.js';
import { count, duration, number, time } from './format.js';
import { destinationLink, jobHref, named } from './links.js';
import { maxShownBytes, messageView } from './message.js';
import { subjectPage } from './page.js';
import { here, href, parameter } from './place.js';
import { stateOf } from './reading.js';
import { actions, prose, state, subject, text } from './rows.js';
import { SelectorBox } from './selectorbox.js';
import { Table } from './table.js';
import { exportButton, importButton } from './transfer.js';

/** @import { Page } from './page.js' */
/** @import { Column } from './rows.js' */
/** @import { Placement } from './table.js' */

/** @param {Api.Job} job */
function repeats({ redelivery, cron, period_ms, repeats_left }) {
  if (redelivery) return 'no';
  const every = period_ms > 0 ? `, every ${duration(period_ms)}` : '';
  const ways = [cron && `cron ${cron}`, repeats_left < 0 && `for ever${every}`, repeats_left > 0 && `${number(repeats_left)} more${every}`];
  return ways.filter(Boolean).join('; ') || 'no';
}

/** @param {Api.Job} job */
const dueIn = job => (Date.parse(job.due) > Date.now() ? `in ${duration(Date.parse(job.due) - Date.now())}` : 'now');

/** @param {Api.Job} job */
const jobStates = job => job.redelivery && badge('redelivery', 'warn', href('jobs', { destination: job.destination, redelivery: true }));

/** @param {Api.Job} job */
function deleteButton(job) {
  const later =
    !job.redelivery && (job.cron || job.repeats_left < 0 ? 'any of its repeats' : job.repeats_left > 0 && `its ${count(job.repeats_left, 'repeat')}`);
  const content = () =>
    paragraphs(job.id, `It is due at ${time(job.due)}, and will not be delivered${later ? `, nor will ${later}` : ''}. This cannot be undone.`);
  const unschedule = async () => {
    await change('DELETE', path`jobs/${job.id}`);
    if (here().page === path`jobs/${job.id}`) location.hash = href('jobs');
    return 'Deleted 1 scheduled message.';
  };
  return (
    isAdmin() && actionButton('Delete', () => ask(`Delete 1 scheduled message for ${job.destination}?`, content(), 'Delete', unschedule), 'danger')
  );
}

/**
 * @param {Placement} placement
 * @param {string[]} without are the titles of the columns that the page itself says.
 * @returns {Table<Api.Job>}
 */
export function jobTable(placement, ...without) {
  /** @type {Column<Api.Job>[]} */
  const columns = [
    subject('Job', undefined, job => named(job.id, session.broker.caller.reader ? jobHref(job.id) : undefined)),
    text('Destination', undefined, job => destinationLink(job.destination)),
    state('Kind', undefined, job => jobStates(job) || badge('scheduled', 'dim')),
    text('Due', 'due', job => [time(job.due), h('small', null, dueIn(job))]),
    prose('Repeats', undefined, repeats),
    actions(deleteButton),
  ];
  return new Table({
    source: 'schedule',
    state: () => stateOf(session.broker.jobs),
    key: job => job.id,
    sort: 'due',
    empty: 'No message is scheduled, or waits for redelivery.',
    columns: columns.filter(column => !without.includes(column.title)),
    ...placement,
  });
}

/** @returns {Page} */
export function jobsPage() {
  const box = new SelectorBox({ page: '' });
  const table = jobTable({
    title: 'By due time',
    controls: session.broker.caller.reader && h('form', { class: 'bar', submit: box.submit }, box.controls),
    filters: { destination: name => `for ${name}`, redelivery: () => 'that wait for redelivery', selector: given => `that match ${given}` },
  });
  return {
    nodes: [
      heading('Scheduled messages', session.broker.caller.reader && exportButton('jobs', () => parameter('selector')), isAdmin() && importButton()),
      table.node,
    ],
    refresh() {
      box.follow();
      return table.refresh();
    },
  };
}

/** @param {string} id */
export function jobPage(id) {
  const about = h('section', { class: 'card padded' });
  const message = h('section', { class: 'card padded' });
  return subjectPage({
    kind: 'Scheduled message',
    name: id,
    missing: 'There is no such job. It may have been delivered or deleted.',
    content: [about, message],
    // The message never changes, so its body is fetched only once.
    /** @returns {Promise<Api.ScheduledMessage | null>} */
    load: () => find(path`jobs/${id}`, { max_body: message.hasChildNodes() ? 0 : maxShownBytes, types: true }, null),
    show({ job, message: m }) {
      fill(
        about,
        facts([
          ['Destination', destinationLink(job.destination)],
          ['Due', `${time(job.due)}, ${dueIn(job)}`],
          ['Repeats', repeats(job)],
          ['Scheduled', time(job.created)],
        ]),
      );
      if (!message.hasChildNodes()) message.append(messageView(m, () => download(path`jobs/${id}/body`)));
      return { states: jobStates(job), buttons: deleteButton(job) };
    },
  });
}
