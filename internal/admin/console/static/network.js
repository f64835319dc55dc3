// Bridges to other brokers, and the nodes of a replicated one.

import { askNode, change, isAdmin, path, session } from './api.js';
import { actionButton, ask, field, paragraphs } from './dialog.js';
import { badge, card, h, heading } from './dom.js';
import { age, count, number } from './format.js';
import { named } from './links.js';
import { href } from './place.js';
import { actions, amount, Rows, state, subject, text } from './rows.js';
import { Table } from './table.js';

/** @param {Api.Bridge} b */
function bridgeState(b) {
  if (b.connected) return badge(`up for ${age(b.since)}`, 'good');
  return [badge(b.since ? `down for ${age(b.since)}` : 'down', 'bad', href('advisories', { search: 'BridgeDown' })), h('small', null, b.error)];
}

/** @returns {Table<Api.Bridge>} */
const bridgeTable = () =>
  new Table({
    title: 'Bridges',
    source: 'bridges',
    key: b => `${b.name} ${b.url}`,
    sort: 'name',
    empty: 'This broker dials no bridges, and none has dialled it lately.',
    columns: [
      subject('Bridge', 'name', b => [named(b.name), h('small', null, b.url)]),
      text('Broker', 'remote_name', b => b.remote_name && named(b.remote_name)),
      state('State', 'connected', bridgeState),
      text('Direction', 'duplex', b => (b.duplex ? 'both ways' : b.inbound ? 'inbound' : 'outbound')),
      amount('Demands', 'demands', { to: () => href('consumers') }),
      amount('Forwarded', 'forwarded'),
      amount('Received', 'received'),
      amount('Unconfirmed', 'unconfirmed'),
    ],
  });

function addButton() {
  const content = () => [
    paragraphs('The node must be running, with an empty data directory.'),
    field("The node's replication.id", h('input', { name: 'id', required: true })),
    field('Its HOST:PORT in replication.peers', h('input', { name: 'address', required: true })),
  ];
  return actionButton('Add a node', () =>
    ask('Add a node to the group', content(), 'Add', async ({ id, address }) => {
      await change('PUT', path`cluster/members/${id.trim()}`, { address: address.trim() });
      return `Node ${id} is in the group, and gets its vote once it has caught up. Add it to replication.peers on the others.`;
    }),
  );
}

/** @param {Api.Member} member */
function leadButton({ id }) {
  const content = () =>
    paragraphs(
      'Every client is disconnected, and a failover client reconnects to that node. Persistent messages stay, and those that are not persistent are lost.',
    );
  return actionButton('Make leader', () =>
    ask(`Hand leadership to node ${id}?`, content(), 'Hand over', async () => {
      /** @type {Api.Cluster} */
      const { leader } = await change('POST', 'cluster/transfer', { to: id });
      return `Node ${leader} leads the group.`;
    }),
  );
}

/** @type {(member: Api.Member, members: Api.Member[]) => HTMLElement} */
function removeButton({ id }, members) {
  const voters = members.filter(m => m.voter && m.id !== id).length;
  const content = () =>
    paragraphs(
      'It stops keeping a copy of the messages. The other nodes keep theirs.',
      voters < 3 && `With ${count(voters, 'voter')} left, the loss of any one stops the group.`,
    );
  const remove = async () => {
    await change('DELETE', path`cluster/members/${id}`);
    return `Node ${id} has left the group.`;
  };
  return actionButton('Remove', () => ask(`Remove node ${id} from the group?`, content(), 'Remove', remove), 'danger');
}

/** @returns {import('./page.js').Page} */
export function networkPage() {
  const bridges = bridgeTable();
  /** @type {Pick<Api.Cluster, 'id' | 'members'>} */
  let group = { id: '', members: [] };
  /** @type {Rows<Api.Member>} */
  const nodes = new Rows(
    [
      subject('Node', undefined, m => [named(m.id), m.id === group.id && h('span', { class: 'dim' }, ' (this one)')]),
      text('Address', undefined, m => [m.address, h('small', null, m.problem)]),
      text('Vote', undefined, m => (m.voter ? 'yes' : 'no')),
      state('Role', undefined, m => badge(m.role, m.role === 'unreachable' ? 'bad' : 'good')),
      { title: 'Lag', role: 'amount', cell: m => (m.lag == null ? 'unknown' : number(m.lag)) },
      actions(m => isAdmin() && [m.role === 'follower' && leadButton(m), removeButton(m, group.members)]),
    ],
    m => m.id,
    'This broker is not replicated.',
  );
  async function refreshNodes() {
    if (session.broker.replication) group = await askNode('cluster').catch(error => nodes.fail(error));
    nodes.show(group.members);
  }
  return {
    nodes: [heading('Network', isAdmin() && Boolean(session.broker.replication) && addButton()), bridges.node, card('Replication', nodes.node)],
    refresh: () => Promise.all([bridges.refresh(), refreshNodes()]),
  };
}
