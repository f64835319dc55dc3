// Routing, the refresh loop and the keyboard.

import { get, session } from './api.js';
import { advisoriesPage, connectionsPage, consumersPage, networkPage, overviewPage, record, storagePage } from './broker.js';
import { deadLettersPage, queuePage, queuesPage, topicsPage } from './destinations.js';
import { badge, fill, h } from './dom.js';
import { age, number } from './format.js';

const refreshEvery = 2000;

const routes = [
  { path: '', title: 'Overview', key: 'o', page: overviewPage },
  { path: 'queues', title: 'Queues', key: 'q', page: name => name ? queuePage(name) : queuesPage() },
  { path: 'topics', title: 'Topics', key: 't', page: topicsPage },
  { path: 'dead-letters', title: 'Dead letters', key: 'd', page: deadLettersPage, alarm: 'dead_letters' },
  { path: 'consumers', title: 'Consumers', key: 'c', page: consumersPage, alarm: 'slow_consumers' },
  { path: 'connections', title: 'Connections', key: 'x', page: connectionsPage },
  { path: 'advisories', title: 'Advisories', key: 'a', page: advisoriesPage },
  { path: 'network', title: 'Network', key: 'n', page: networkPage },
  { path: 'storage', title: 'Storage', key: 's', page: storagePage },
];

const main = document.querySelector('main');
for (const route of routes) {
  route.count = h('span');
  route.link = h('a', { href: `#/${route.path}` }, route.title, route.count, h('kbd', { 'aria-hidden': 'true' }, route.key));
}
document.querySelector('nav').append(...routes.map(route => route.link));

let page, timer, latest = 0;

function open() {
  const [, where = '', name] = location.hash.split('/');
  const route = routes.find(route => route.path === where) ?? routes[0];
  const subject = name && decodeURIComponent(name);
  for (const each of routes) each.link.ariaCurrent = each === route ? 'page' : null;
  document.title = `${subject || route.title} · ${session.broker.name} · amqd`;
  page = route.page(subject);
  main.replaceChildren(...page.nodes.flat());
  main.focus({ preventScroll: true });
}

function showBroker(broker) {
  const { replication: r, caller } = broker;
  fill(document.getElementById('broker-name'), broker.name);
  fill(document.getElementById('status'), r && [caller.via ? `leader ${r.id}, through ${caller.via}` : `${r.role}, lag ${number(r.lag)}`, h('br')], `up ${age(broker.started)}`,
    caller.user && [h('br'), caller.user, !caller.admin && ' (read only)']);
  for (const { count, alarm } of routes) fill(count, broker[alarm] > 0 && badge(broker[alarm] > 99 ? '99+' : broker[alarm], 'bad'));
}

async function refresh() {
  const round = ++latest;
  clearTimeout(timer);
  let problem;
  try {
    session.broker = await get('broker');
    showBroker(session.broker);
    record(session.broker);
    if (!page) open();
    await page.refresh();
    problem = session.broker.problems?.join('; ');
  } catch (error) {
    problem = error instanceof TypeError ? `The broker does not answer (${error.message}).` : error.message;
  }
  if (round !== latest) return;
  const alert = document.getElementById('alert');
  fill(alert, problem);
  alert.hidden = !problem;
  if (!document.hidden) timer = setTimeout(refresh, refreshEvery);
}

function stepRows(step) {
  const rows = [...main.querySelectorAll('tbody tr')].filter(row => row.querySelector('a, button'));
  const at = rows.findIndex(row => row.contains(document.activeElement));
  rows[Math.max(at + step, 0)]?.querySelector('a, button').focus();
}

let going = false;
addEventListener('keydown', event => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog')) return;
  if (event.target.matches('input:not([type=checkbox]), textarea')) {
    if (event.key === 'Escape') main.focus();
    else if (event.key === 'ArrowDown') stepRows(1);
    return;
  }
  const route = going && routes.find(route => route.key === event.key);
  going = event.key === 'g';
  if (route) location.hash = `#/${route.path}`;
  else if (event.key === '/') main.querySelector('input:not([hidden])')?.focus();
  else if (event.key === 'j' || event.key === 'k') stepRows(event.key === 'j' ? 1 : -1);
  else return;
  event.preventDefault();
});

addEventListener('hashchange', () => {
  page = null;
  refresh();
});
addEventListener('changed', refresh);
document.addEventListener('visibilitychange', () => document.hidden || refresh());
refresh();
