// What pages have in common.

import { fill, h, heading } from './dom.js';
import { named } from './links.js';

/** @import { Content } from './dom.js' */

/**
 * @typedef {object} Page
 * @property {Content[]} nodes
 * @property {(isLatest: () => boolean) => Promise<unknown>} refresh
 * @property {string} [title] is for the window, if the URL's own subject would not do.
 */

/** @type {(header: Content, ...tables: { node: Node, refresh: () => Promise<unknown> }[]) => Page} */
export const tablesPage = (header, ...tables) => ({
  nodes: [header, tables.map(table => table.node)],
  refresh: () => Promise.all(tables.map(table => table.refresh())),
});

/**
 * @template Subject
 * @typedef {object} SubjectOptions
 * @property {string} kind is what the subject is, above its name.
 * @property {string} name
 * @property {string} missing is all that the page says if load finds nothing.
 * @property {() => Promise<Subject | null>} load
 * @property {Content[]} content
 * @property {(subject: Subject) => Promise<unknown>} [follow] renews the parts that make requests of their own.
 * @property {(subject: Subject) => { name?: string, states?: Content, buttons?: Content }} show renews the others, and returns the heading.
 */

/**
 * subjectPage is about one thing, which may come and go while the page is open.
 * @type {<Subject>(options: SubjectOptions<Subject>) => Page}
 */
export function subjectPage({ kind, name, missing, load, content, follow, show }) {
  const title = h('span', null, named(name));
  const buttons = h('div', { class: 'bar' });
  const absent = h('p', { class: 'card empty', hidden: true }, missing);
  const present = h('div', { class: 'stack', hidden: true }, content);
  return {
    nodes: [heading([h('small', null, kind), title], buttons), absent, present],
    async refresh(isLatest) {
      const subject = await load();
      if (subject && isLatest()) await follow?.(subject);
      if (!isLatest()) return;
      const head = subject ? show(subject) : {};
      fill(title, named(head.name ?? name), head.states);
      fill(buttons, head.buttons);
      present.hidden = !subject;
      absent.hidden = Boolean(subject);
    },
  };
}
