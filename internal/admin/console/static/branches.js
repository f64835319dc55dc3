// Prepared XA branches.

import { change, get, isAdmin, path } from './api.js';
import { actionButton, ask, paragraphs } from './dialog.js';
import { h } from './dom.js';
import { age, count, number } from './format.js';
import { destinationLink, named } from './links.js';
import { actions, amount, subject, text } from './rows.js';
import { Table } from './table.js';

/** @type {(id: string, decision: 'commit' | 'rollback') => HTMLElement} */
function resolveButton(id, decision) {
  const [verb, sent, consumed, done] =
    decision === 'commit' ? ['Commit', 'delivers', 'removes', 'Committed'] : ['Roll back', 'discards', 'returns', 'Rolled back'];
  const resolve = async () => {
    /** @type {Api.Branches} */
    const { items } = await get('branches', { search: id, limit: 10_000 });
    const branch = items.find(each => each.id === id);
    if (!branch) throw new Error('that branch is no longer prepared.');
    const content = paragraphs(
      `This ${sent} ${count(branch.sends, 'message')} that the branch has sent, and ${consumed} ${number(branch.acks)} that it has consumed.`,
      'Do this only if its transaction manager decided so, or is gone.',
    );
    return ask(`${verb} ${branch.xid}?`, content, verb, async () => {
      await change('POST', path`branches/${id}/${decision}`);
      return `${done} ${branch.xid}.`;
    });
  };
  return actionButton(verb, resolve, 'danger');
}

/** @param {string} id */
export const resolveButtons = id => isAdmin() && [resolveButton(id, 'commit'), resolveButton(id, 'rollback')];

/** @returns {Table<Api.Branch>} */
export const branchTable = () =>
  new Table({
    title: 'Prepared XA branches',
    name: 'branches',
    source: 'branches',
    key: b => b.id,
    sort: 'since',
    limit: 10,
    empty: 'None.',
    columns: [
      subject('Branch', 'id', b => named(b.id)),
      text('Age', 'since', b => age(b.since)),
      text('Destinations', 'destinations', b => b.destinations.map(name => h('div', null, destinationLink(name)))),
      amount('Sent', 'sends'),
      amount('Consumed', 'acks'),
      actions(b => resolveButtons(b.id)),
    ],
  });
