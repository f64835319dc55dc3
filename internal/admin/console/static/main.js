// Routing, the refresh loop and the keyboard.

import { advisoriesPage } from './advisories.js';
import { reason, renewSession, session } from './api.js';
import { connectionsPage, consumersPage, producersPage } from './clients.js';
import { connectionPage } from './connection.js';
import { deadLetterGroupPage, deadLettersPage } from './deadletters.js';
import { queuesPage, topicsPage } from './destinations.js';
import { badge, element, fill, h } from './dom.js';
import { age, number, time } from './format.js';
import { jobPage, jobsPage } from './jobs.js';
import { networkPage } from './network.js';
import { nodePage } from './node.js';
import { overviewPage } from './overview.js';
import { here, href, parameter } from './place.js';
import { queuePage } from './queue.js';
import { storagePage } from './storage.js';
import { subscriptionPage } from './subscription.js';
import { topicPage } from './topic.js';
import { tracePage } from './trace.js';

/** @import { Page } from './page.js' */

const refreshEvery = 2000;
const warnAfter = 5000; // without an answer

/**
 * @typedef {object} Section
 * @property {string} path
 * @property {string} title
 * @property {string} key
 * @property {() => Page} list
 * @property {(name: string) => Page} [one] is the page of one thing in the list.
 * @property {'dead_letters' | 'slow_consumers' | 'held_sends'} [alarm] is shown beside its title.
 */

/** @type {Section[]} */
const sections = [
  { path: '', title: 'Overview', key: 'o', list: overviewPage },
  { path: 'queues', title: 'Queues', key: 'q', list: queuesPage, one: queuePage },
  { path: 'topics', title: 'Topics', key: 't', list: topicsPage, one: topicPage },
  { path: 'dead-letters', title: 'Dead letters', key: 'd', list: deadLettersPage, one: deadLetterGroupPage, alarm: 'dead_letters' },
  { path: 'jobs', title: 'Scheduled', key: 'j', list: jobsPage, one: jobPage },
  { path: 'trace', title: 'Trace', key: 'r', list: tracePage },
  { path: 'consumers', title: 'Consumers', key: 'c', list: consumersPage, alarm: 'slow_consumers' },
  { path: 'producers', title: 'Producers', key: 'p', list: producersPage, alarm: 'held_sends' },
  { path: 'connections', title: 'Connections', key: 'x', list: connectionsPage, one: connectionPage },
  { path: 'advisories', title: 'Advisories', key: 'a', list: advisoriesPage },
  { path: 'network', title: 'Network', key: 'n', list: networkPage },
  { path: 'storage', title: 'Storage', key: 's', list: storagePage },
  { path: 'broker', title: 'Broker', key: 'b', list: nodePage },
];

const main = element('main');
const routes = sections.map(section => {
  const count = h('span');
  return { ...section, count, link: h('a', { href: href(section.path) }, section.title, count, h('kbd', { 'aria-hidden': 'true' }, section.key)) };
});
element('nav').append(...routes.map(route => route.link));

/** @type {Page | null} */
let page = null;
let scrollTarget = parameter('at'); // the part of it that a link leads to
let timer = 0;
let watchdog = 0;
let refreshed = 0;
let latest = 0;

function open() {
  const { section, subject } = here();
  const isSubscription = section === 'subscriptions' && subject.length === 2;
  const route = routes.find(route => route.path === (section === 'subscriptions' ? 'topics' : section)) ?? routes[0];
  const name = subject.join('/');
  if (isSubscription) page = subscriptionPage(subject[0], subject[1]);
  else page = name && route.one ? route.one(name) : route.list();
  main.dataset.page = here().page;
  for (const each of routes) each.link.ariaCurrent = each === route ? 'page' : null;
  document.title = `${page.title ?? (name || route.title)} · ${session.broker.name} · amqd`;
  main.replaceChildren();
  fill(main, page.nodes);
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  return page;
}

function scrollToTarget() {
  if (scrollTarget) main.querySelector(`[data-at="${CSS.escape(scrollTarget)}"]`)?.scrollIntoView();
  scrollTarget = '';
}

/** @param {Required<Api.Broker>} broker */
function showBroker(broker) {
  const { replication: r, caller } = broker;
  fill(element('#broker-name'), broker.name);
  fill(
    element('#status'),
    r && [caller.via ? `leader ${r.id}, through ${caller.via}` : `${r.role}, lag ${number(r.lag)}`, h('br')],
    `up ${age(broker.started)}`,
    caller.user && [h('br'), caller.user, !caller.admin && ' (read only)'],
  );
  for (const { count, alarm } of routes) fill(count, alarm && broker[alarm] > 0 && badge(broker[alarm] > 99 ? '99+' : broker[alarm], 'bad'));
}

// warn shows a problem, or none. If the page could not be refreshed, it also says how old that is.
/** @param {string | undefined} problem */
function warn(problem, { stale = false } = {}) {
  const alert = element('#alert');
  fill(alert, problem, stale && refreshed > 0 && h('span', { class: 'dim' }, ` The page was last up to date at ${time(refreshed)}.`));
  alert.hidden = !problem;
  document.body.classList.toggle('stale', stale);
}

async function refresh() {
  const round = ++latest;
  const isLatest = () => round === latest;
  clearTimeout(timer);
  watchdog ||= setTimeout(warn, warnAfter, 'The broker does not answer: it hangs, is overloaded, or cannot be reached.', { stale: true });
  let failure;
  try {
    await renewSession();
    if (!isLatest()) return;
    showBroker(session.broker);
    await (page ?? open()).refresh(isLatest);
  } catch (error) {
    failure = reason(error);
  }
  if (!isLatest()) return;
  clearTimeout(watchdog);
  watchdog = 0;
  if (!failure) refreshed = Date.now();
  scrollToTarget();
  warn(failure ?? session.broker.problems?.join('; '), { stale: Boolean(failure) });
  if (!document.hidden) timer = setTimeout(refresh, refreshEvery);
}

/** @param {number} step */
function stepRows(step) {
  const rows = [...main.querySelectorAll('tbody tr')].filter(row => row.querySelector('a, button'));
  const at = rows.findIndex(row => row.contains(document.activeElement));
  const control = rows[Math.max(at + step, 0)]?.querySelector('a, button');
  if (control instanceof HTMLElement) control.focus();
}

let going = false;
addEventListener('keydown', event => {
  const target = /** @type {Element} */ (event.target);
  // A key that is held down must not press a button again, or answer the question that it has opened.
  if (event.repeat && event.key === 'Enter' && !target.matches('textarea')) event.preventDefault();
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog')) return;
  if (target.matches('input:not([type=checkbox]), textarea, select')) {
    if (event.key === 'Escape') main.focus();
    else if (event.key === 'ArrowDown') stepRows(1);
    return;
  }
  const route = going && routes.find(route => route.key === event.key);
  going = event.key === 'g';
  if (route) location.hash = href(route.path);
  else if (event.key === '/') [...main.querySelectorAll('input')].find(input => input.type !== 'checkbox' && input.checkVisibility())?.focus();
  else if (event.key === 'j' || event.key === 'k') stepRows(event.key === 'j' ? 1 : -1);
  else return;
  event.preventDefault();
});

addEventListener('hashchange', () => {
  if (page && here().page !== main.dataset.page) {
    for (const dialog of document.querySelectorAll('dialog')) if (dialog.id !== 'sign-in') dialog.close();
    open(); // at once, so that nothing is done on the page that the URL has left
  }
  scrollTarget = parameter('at');
  element('#menu').ariaExpanded = 'false';
  refresh();
});
// A link to the present address changes nothing, but should still lead to its part of the page.
addEventListener('click', ({ target }) => {
  if (!(target instanceof Element) || target.closest('a')?.hash !== location.hash) return;
  scrollTarget = parameter('at');
  scrollToTarget();
});
element('#menu').addEventListener('click', () => {
  element('#menu').ariaExpanded = String(element('#menu').ariaExpanded !== 'true');
});
addEventListener('changed', refresh);
document.addEventListener('visibilitychange', () => document.hidden || refresh());
refresh();
