// Why a queue's messages wait. Where the command line's remedy is a command, the page has a button.

import { get, isAdmin, path, reason } from './api.js';
import { resolveButtons } from './branches.js';
import { disconnectButton } from './clients.js';
import { setPaused } from './destinations.js';
import { actionButton } from './dialog.js';
import { fill, h, linkButton } from './dom.js';
import { clientLink, named, queueHref } from './links.js';
import { order } from './orders.js';
import { href } from './place.js';
import { queueState, Reading } from './reading.js';

/** @import { Content } from './dom.js' */

/**
 * remedy returns advice and controls, or nothing if the broker's own remedy needs no command.
 * @type {(queue: string, finding: Api.Finding) => [string, ...Content[]] | undefined}
 */
function remedy(queue, { cause, clients = [], branches = [] }) {
  const purge = isAdmin() && actionButton('Purge the queue', () => order('purge', [{ queue }]), 'danger');
  const move = isAdmin() && actionButton('Move its messages', () => order('move', [{ queue }]));
  const disconnect = clients.map(client => h('div', { class: 'target' }, clientLink(client), disconnectButton(client)));
  switch (cause) {
    case 'paused':
      return ['', isAdmin() && actionButton('Resume dispatch', () => setPaused(queue, false), 'primary')];
    case 'damaged':
      return [
        "The broker's log names the file. Put a sound copy in its place. Or, to give the messages up, let the queue drain and purge it.",
        purge,
      ];
    case 'dead_letters':
      return [
        'Once their cause is fixed, send them back.',
        linkButton('See why they failed', href('dead-letters', { search: queue })),
        isAdmin() && actionButton('Retry them all', () => order('retry', [{ queue }])),
      ];
    case 'no_consumer':
      return [
        'Start one, and check that it names exactly this queue: letter case matters. If none is coming, move or purge the messages.',
        move,
        purge,
      ];
    case 'no_match':
      return [
        'Correct the selector or the producer (letter case and types matter), or add a consumer.',
        linkButton('See the messages', queueHref(queue, { at: 'messages' })),
      ];
    case 'exclusive_owner':
      return ['If the owner is stuck, disconnect it, and the next takes over. If order does not matter, drop consumer.exclusive.', disconnect];
    case 'group_owner':
      return ['If the owner is stuck, disconnect it, and its groups pass to others. More groups spread the work better.', disconnect];
    case 'prefetch_full':
      return [
        'If the counts do not move, the application is stuck or does not acknowledge: take a thread dump, or disconnect it. If they move, add consumers.',
        disconnect,
      ];
    case 'slow_consumer':
      return ['See what it waits for, such as a database. Disconnecting it gives its messages to others.', disconnect];
    case 'open_transaction':
      return ['If it is old, the application has not called commit. Disconnecting it rolls the transaction back.', disconnect];
    case 'prepared_transaction':
      return [
        'Let the transaction manager recover it. If that is gone, find what it decided, and do the same.',
        isAdmin() && branches.map(id => h('div', { class: 'target' }, named(id, href('storage', { at: 'branches' })), resolveButtons(id))),
      ];
    case 'flow_control':
      return [
        'Consume or purge messages, or raise the limit.',
        linkButton('See what holds the disk', href('storage')),
        linkButton('See who is blocked', href('connections', { blocked: true })),
        purge,
      ];
    case 'unconfirmed':
      return ['If the number stays, that broker is full or the bridge is down.', linkButton('See the bridges', href('network'))];
    case 'redelivery_delay':
      return [
        "The consumers' logs say why they failed. The delay is the queue's redelivery setting.",
        linkButton('See the messages that wait', href('jobs', { destination: queue, redelivery: true })),
      ];
  }
}

/** @type {(title: string, details: string[], ...rest: Content[]) => HTMLElement} */
export const finding = (title, details, ...rest) =>
  h(
    'div',
    { class: 'finding' },
    h('b', null, title),
    details.length > 0 &&
      h(
        'ul',
        null,
        details.map(detail => h('li', null, detail)),
      ),
    rest,
  );

/** @type {(queue: string, explanation: Api.Explanation) => Content} */
function describe(queue, { summary, findings, history }) {
  return [
    h('h2', null, findings.length ? 'Why messages wait' : 'All is well'),
    h('p', null, summary),
    findings.map(f => {
      const [advice, ...controls] = remedy(queue, f) ?? [f.remedy];
      return finding(f.text, f.details, advice && h('p', { class: 'dim' }, advice), h('div', { class: 'remedies' }, controls));
    }),
    history.length > 0 &&
      finding('Recent trouble', history, h('div', { class: 'remedies' }, linkButton('See the record', href('advisories', { destination: queue })))),
  ];
}

/** @param {string} queue */
export function explanationCard(queue) {
  const text = h('div', { class: 'explanation' }, h('p', { class: 'dim' }, 'Looking at the queue…'));
  const read = async () => {
    /** @type {Promise<Api.Explanation>} */
    const answer = get(path`queues/${queue}/explanation`);
    fill(text, await answer.then(explanation => describe(queue, explanation), reason));
    return true;
  };
  const reading = new Reading(read, { repeats: true });
  return {
    node: h('section', { class: 'card first' }, reading.note, text),
    /** @param {Api.Destination} q */
    follow: q => reading.follow([queueState(q), q.paused, q.consumers].join()),
  };
}
