// The pages of the broker as a whole.

import { change, get, isAdmin, path, session } from './api.js';
import { Chart } from './chart.js';
import { connectionTable, consumerTable, destination } from './clients.js';
import { queueTable, tables } from './destinations.js';
import { actionButton, ask, paragraphs } from './dialog.js';
import { badge, fill, h, heading, tile } from './dom.js';
import { age, bytes, count, number, rate, time } from './format.js';
import { queueLink } from './messages.js';
import { actions, amount, Rows, Table, text } from './table.js';

/** @type {(title: string, ...content: Node[]) => HTMLElement} */
const card = (title, ...content) => h('section', { class: 'card' }, h('div', { class: 'bar' }, h('h2', null, title)), content);

// These two go on recording while other pages are open.
const depth = new Chart('Messages in queues', ['depth'], number);
const flow = new Chart('Rate', ['in', 'out'], rate);
/** @type {Required<Api.Broker> & { at: number } | undefined} */
let before;

/** @param {Required<Api.Broker>} broker */
export function record(broker) {
  if (!broker.active) return;
  const now = { ...broker, at: performance.now() };
  if (before && now.at - before.at < 500) return;
  /** @param {'enqueued' | 'dequeued'} field */
  const growth = field => (before ? (Math.max(now[field] - before[field], 0) * 1000) / (now.at - before.at) : null);
  depth.add(now.messages);
  flow.add(growth('enqueued'), growth('dequeued'));
  before = now;
}

/** @type {(label: string, usage: Api.Usage) => HTMLElement} */
function usage(label, { bytes: used, limit }) {
  return tile(label, bytes(used), {
    bad: limit > 0 && used >= limit,
    extra: limit > 0 && h('meter', { value: Number(used) / Number(limit), high: 0.8, optimum: 0, title: `of ${bytes(limit)}` }),
  });
}

export function overviewPage() {
  const tiles = h('div', { class: 'tiles' });
  const deepest = queueTable({ title: 'Deepest queues', limit: 8, search: false });
  return {
    nodes: [heading('Overview'), tiles, h('div', { class: 'columns' }, depth.node, flow.node), deepest.node],
    refresh() {
      const b = session.broker;
      if (b.active) {
        fill(
          tiles,
          tile('Queues', number(b.queues), { href: '#/queues' }),
          tile('Connections', number(b.connections), { href: '#/connections' }),
          tile('Slow consumers', number(b.slow_consumers), { href: '#/consumers', bad: b.slow_consumers > 0 }),
          tile('Dead letters', number(b.dead_letters), { href: '#/dead-letters', bad: b.dead_letters > 0 }),
          tile('Blocked sends', number(b.held_sends), { href: '#/connections', bad: b.held_sends > 0 }),
          usage('Memory', b.memory),
          usage('Store', b.store),
        );
      }
      return deepest.refresh();
    },
  };
}

export const consumersPage = () =>
  tables(
    heading('Consumers'),
    consumerTable({ title: 'Slow consumers', query: { slow: true }, limit: 10, search: false, empty: 'No consumer is slow.' }),
    consumerTable({ title: 'All consumers' }),
  );

export const connectionsPage = () => tables(heading('Connections'), connectionTable());

/** @type {(name: Node | string, others: boolean) => unknown[]} */
const andOthers = (name, others) => [name, others && h('span', { class: 'dim' }, ' and others')];

/** @param {Api.Trouble} e */
function whatHappened(e) {
  const notes = [e.count > 1 && `first at ${time(e.since)}`, e.ended && `over at ${time(e.ended)}`].filter(Boolean);
  return h('span', { class: 'wrapped' }, e.text, notes.length > 0 && h('span', { class: 'dim' }, ` (${notes.join(', ')})`));
}

export function advisoriesPage() {
  /** @type {Table<Api.Trouble>} */
  const trouble = new Table({
    title: 'Trouble',
    source: 'trouble',
    key: e => `${e.kind} ${e.since}`,
    sort: '-time',
    limit: 20,
    empty: 'No trouble is on record.',
    columns: [
      text('Latest', 'time', e => time(e.time)),
      text('Kind', 'kind', e => [badge(e.kind, e.ended ? 'warn' : 'bad'), e.reason && badge(e.reason, 'dim')]),
      text('Destination', 'destination', e => andOthers(destination(e.destination), e.other_destinations)),
      text('Client', 'client_id', e =>
        h('span', { class: 'wrapped', title: `${e.user} ${e.address}`.trim() }, andOthers(e.client_id, e.other_clients)),
      ),
      text('What happened', 'text', whatHappened),
      amount('Times', 'count'),
    ],
  });
  /** @type {Rows<Api.Event>} */
  const routine = new Rows(
    [
      { title: 'Time', cell: e => time(e.time) },
      { title: 'Advisory', cell: e => badge(e.kind, 'dim') },
      { title: 'Destination', cell: e => destination(e.destination) },
      { title: 'What happened', cell: whatHappened },
    ],
    e => String(e.number),
    'Nothing yet.',
  );
  return {
    nodes: [heading('Advisories'), trouble.node, card('Routine events, while this page is open', routine.node)],
    async refresh() {
      /** @type {[Api.Events, void]} */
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

export function networkPage() {
  /** @type {Table<Api.Bridge>} */
  const bridges = new Table({
    title: 'Bridges',
    source: 'bridges',
    key: b => `${b.name} ${b.url}`,
    sort: 'name',
    empty: 'This broker dials no bridges, and none has dialled it lately.',
    columns: [
      text('Bridge', 'name'),
      text('Broker', 'remote_name'),
      text('Address', 'url'),
      text('State', 'connected', b =>
        b.connected
          ? badge(`up for ${age(b.since)}`, 'good')
          : [badge(b.since ? `down for ${age(b.since)}` : 'down', 'bad'), h('span', { class: 'wrapped', title: b.error }, b.error)],
      ),
      text('Direction', 'duplex', b => (b.duplex ? 'both ways' : b.inbound ? 'inbound' : 'outbound')),
      amount('Demands', 'demands'),
      amount('Forwarded', 'forwarded'),
      amount('Received', 'received'),
      amount('Unconfirmed', 'unconfirmed'),
    ],
  });
  /** @type {Rows<Api.Peer>} */
  const nodes = new Rows(
    [
      { title: 'Node', cell: p => p.id },
      { title: 'Address', cell: p => p.address },
      { title: 'Role', cell: p => (p.reachable ? badge(p.role, 'good') : badge('unreachable', 'bad')) },
      { title: 'Lag', cell: p => (p.lag != null ? number(p.lag) : 'unknown'), right: true },
    ],
    p => p.id,
    'This broker is not replicated.',
  );
  return {
    nodes: [heading('Network'), bridges.node, card('Replication', nodes.node)],
    refresh() {
      const r = session.broker.replication;
      nodes.show(r ? [{ ...r, address: session.broker.caller.via ? 'shown here' : 'this node', reachable: true }, ...(r.peers ?? [])] : []);
      return bridges.refresh();
    },
  };
}

/** @type {(branch: Api.Branch, decision: string) => HTMLElement} */
function resolveButton(branch, decision) {
  const [verb, sent, consumed, done] =
    decision === 'commit' ? ['Commit', 'delivers', 'removes', 'Committed'] : ['Roll back', 'discards', 'returns', 'Rolled back'];
  const content = () =>
    paragraphs(
      `This ${sent} ${count(branch.sends, 'message')} that the branch has sent, and ${consumed} ${number(branch.acks)} that it has consumed.`,
      'Do this only if its transaction manager decided so, or is gone.',
    );
  return actionButton(
    verb,
    () =>
      ask(`${verb} ${branch.xid}?`, content(), verb, async () => {
        await change('POST', path`branches/${branch.id}/${decision}`);
        return `${done} ${branch.xid}.`;
      }),
    'danger',
  );
}

/** @param {Api.Job} job */
const unscheduleButton = job =>
  actionButton(
    'Delete',
    () => {
      const repeats =
        !job.redelivery &&
        (job.cron || job.repeats_left < 0 ? 'any of its repeats' : job.repeats_left > 0 && `its ${count(job.repeats_left, 'repeat')}`);
      const content = paragraphs(
        job.id,
        `It is due at ${time(job.due)}, and will not be delivered${repeats ? `, nor will ${repeats}` : ''}. This cannot be undone.`,
      );
      return ask(`Delete 1 scheduled message for ${job.destination}?`, content, 'Delete', async () => {
        await change('DELETE', path`jobs/${job.id}`);
        return 'Deleted 1 scheduled message.';
      });
    },
    'danger',
  );

export function storagePage() {
  const tiles = h('div', { class: 'tiles' });
  /** @type {Table<Api.Holding>} */
  const space = new Table({
    title: 'What holds disk space',
    source: 'space',
    key: s => `${s.kind} ${s.name}`,
    sort: '-store_bytes',
    limit: 10,
    empty: 'Nothing.',
    columns: [
      text('Name', 'name', s => (s.kind === 'queue' ? queueLink(s.name) : s.name)),
      text('Kind', 'kind'),
      amount('Messages', 'messages'),
      amount('Stored', 'store_bytes', bytes),
      amount('Spilled', 'spill_bytes', bytes),
    ],
  });
  /** @type {Table<Api.Branch>} */
  const branches = new Table({
    title: 'Prepared XA branches',
    source: 'branches',
    key: b => b.id,
    sort: 'since',
    limit: 10,
    search: false,
    empty: 'None.',
    columns: [
      text('Branch', 'id'),
      text('Age', 'since', b => age(b.since)),
      text('Destinations', 'destinations', b => b.destinations.join(', ')),
      amount('Sent', 'sends'),
      amount('Consumed', 'acks'),
      actions(b => isAdmin() && [resolveButton(b, 'commit'), resolveButton(b, 'rollback')]),
    ],
  });
  /** @type {Rows<Api.Job>} */
  const jobs = new Rows(
    [
      { title: 'Job', cell: j => j.id },
      { title: 'Destination', cell: j => destination(j.destination) },
      { title: 'Due', cell: j => time(j.due) },
      {
        title: 'Repeats',
        cell: j => (j.redelivery ? 'no, it is a redelivery' : j.cron || (j.repeats_left < 0 ? 'for ever' : number(j.repeats_left))),
      },
      actions(j => isAdmin() && unscheduleButton(j)),
    ],
    j => j.id,
    'None.',
  );
  return {
    nodes: [heading('Storage'), tiles, space.node, branches.node, card('The first 50 scheduled messages', jobs.node)],
    async refresh() {
      const b = session.broker;
      /** @type {[Api.Jobs, void, void]} */
      const [{ items }] = await Promise.all([get('jobs', { limit: 50 }).catch(error => jobs.fail(error)), space.refresh(), branches.refresh()]);
      jobs.show(items);
      fill(
        tiles,
        usage('Store', b.store),
        usage('Spill', b.spill),
        tile('Files', bytes(b.disk_bytes)),
        tile('Free on disk', bytes(b.disk_free_bytes)),
        tile('Scheduled', number(b.jobs)),
      );
    },
  };
}
