// Routing, the refresh loop and the keyboard.

import { reason, renewSession, session } from './api.js';
import { advisoriesPage, connectionsPage, consumersPage, networkPage, overviewPage, record, storagePage } from './broker.js';
import { deadLettersPage, queuesPage, topicsPage } from './destinations.js';
import { badge, element, fill, h } from './dom.js';
import { age, number, time } from './format.js';
import { queuePage } from './queue.js';

/**
 * @typedef {object} Page
 * @property {(Node | Node[])[]} nodes
 * @property {(isLatest: () => boolean) => Promise<unknown>} refresh
 * @property {() => void} [hurry] is called when the operator has changed something.
 */

const refreshEvery = 2000;
const warnAfter = 5000; // without an answer

/** @type {{ path: string, title: string, key: string, page: (name: string) => Page, alarm?: 'dead_letters' | 'slow_consumers' }[]} */
const pages = [
  { path: '', title: 'Overview', key: 'o', page: overviewPage },
  { path: 'queues', title: 'Queues', key: 'q', page: name => (name ? queuePage(name) : queuesPage()) },
  { path: 'topics', title: 'Topics', key: 't', page: topicsPage },
  { path: 'dead-letters', title: 'Dead letters', key: 'd', page: deadLettersPage, alarm: 'dead_letters' },
  { path: 'consumers', title: 'Consumers', key: 'c', page: consumersPage, alarm: 'slow_consumers' },
  { path: 'connections', title: 'Connections', key: 'x', page: connectionsPage },
  { path: 'advisories', title: 'Advisories', key: 'a', page: advisoriesPage },
  { path: 'network', title: 'Network', key: 'n', page: networkPage },
  { path: 'storage', title: 'Storage', key: 's', page: storagePage },
];

const main = element('main');
const routes = pages.map(route => {
  const count = h('span');
  return { ...route, count, link: h('a', { href: `#/${route.path}` }, route.title, count, h('kbd', { 'aria-hidden': 'true' }, route.key)) };
});
element('nav').append(...routes.map(route => route.link));

/** @type {Page | null} */
let page = null;
let timer = 0;
let watchdog = 0;
let refreshed = 0;
let latest = 0;

function open() {
  const [, where = '', ...name] = location.hash.split('/');
  const route = routes.find(route => route.path === where) ?? routes[0];
  const subject = decodeURIComponent(name.join('/'));
  for (const each of routes) each.link.ariaCurrent = each === route ? 'page' : null;
  document.title = `${subject || route.title} · ${session.broker.name} · amqd`;
  page = route.page(subject);
  main.replaceChildren(...page.nodes.flat());
  main.focus({ preventScroll: true });
  return page;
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
    showBroker(session.broker);
    record(session.broker);
    await (page ?? open()).refresh(isLatest);
  } catch (error) {
    failure = reason(error);
  }
  if (!isLatest()) return;
  clearTimeout(watchdog);
  watchdog = 0;
  if (!failure) refreshed = Date.now();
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
  if (target.matches('input:not([type=checkbox]), textarea')) {
    if (event.key === 'Escape') main.focus();
    else if (event.key === 'ArrowDown') stepRows(1);
    return;
  }
  const route = going && routes.find(route => route.key === event.key);
  going = event.key === 'g';
  if (route) location.hash = `#/${route.path}`;
  else if (event.key === '/') [...main.querySelectorAll('input')].find(input => !input.hidden)?.focus();
  else if (event.key === 'j' || event.key === 'k') stepRows(event.key === 'j' ? 1 : -1);
  else return;
  event.preventDefault();
});

addEventListener('hashchange', () => {
  page = null;
  refresh();
});
addEventListener('changed', () => {
  page?.hurry?.();
  refresh();
});
document.addEventListener('visibilitychange', () => document.hidden || refresh());
refresh();
