// The rows and columns of a table. On a narrow screen each row is a card, whose cells carry their titles.

import { fill, h } from './dom.js';
import { number } from './format.js';

/** @import { Content } from './dom.js' */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Content} cell
 * @property {keyof Row & string} [sort] is a field of the API.
 * @property {'subject' | 'state' | 'prose' | 'amount' | 'actions' | 'choice'} [role] decides its layout.
 */

/**
 * @template Row
 * @typedef {NoInfer<keyof Row & string> | undefined} Field
 */

/**
 * subject is what a row is about.
 * @type {<Row>(title: string, sort: Field<Row>, cell: (row: Row) => Content) => Column<Row>}
 */
export const subject = (title, sort, cell) => ({ title, sort, cell, role: 'subject' });

/** @type {<Row>(title: string, sort: Field<Row>, cell: (row: Row) => Content) => Column<Row>} */
export const state = (title, sort, cell) => ({ title, sort, cell, role: 'state' });

/**
 * prose may be long, and wraps.
 * @type {<Row>(title: string, sort: Field<Row>, cell: (row: Row) => Content) => Column<Row>}
 */
export const prose = (title, sort, cell) => ({ title, sort, cell, role: 'prose' });

/** @type {<Row>(title: string, sort: Field<Row>, cell: (row: Row) => Content) => Column<Row>} */
export const text = (title, sort, cell) => ({ title, sort, cell });

/**
 * amount leads to the rows that it counts, if there are any.
 * @type {<Row>(title: string, sort: NonNullable<Field<Row>>, options?: { format?: (n: number) => string, to?: (row: Row) => string | undefined }) => Column<Row>}
 */
export const amount = (title, sort, { format = number, to } = {}) => ({
  title,
  sort,
  role: 'amount',
  cell(row) {
    const n = /** @type {number} */ (row[sort]);
    const href = n > 0 && to?.(row);
    // The row's own page has the same link, so Tab need not stop at each of these.
    return href ? h('a', { href, tabindex: -1 }, format(n)) : format(n);
  },
});

/** @type {<Row>(cell: (row: Row) => Content) => Column<Row>} */
export const actions = cell => ({ title: '', cell, role: 'actions' });

/**
 * Rows keeps a table's rows by key, so that a refresh touches only the cells that changed.
 * @template Row
 */
export class Rows {
  #body = h('tbody');
  /** @type {Map<string, HTMLTableRowElement>} */
  #rows = new Map();

  /**
   * @param {Column<Row>[]} columns
   * @param {(row: Row) => string} key
   * @param {string} emptyText
   */
  constructor(columns, key, emptyText) {
    this.columns = columns;
    this.key = key;
    this.emptyText = emptyText;
    this.head = h(
      'tr',
      null,
      columns.map(column => h('th', { scope: 'col', class: column.role }, column.title)),
    );
    this.empty = h('p', { class: 'empty' }, 'Looking…');
    this.table = h('table', { hidden: true }, h('thead', null, this.head), this.#body);
    this.node = h('div', { class: 'rows' }, this.table, this.empty);
  }

  /**
   * @param {Row[]} items
   * @param {Content} emptyText
   */
  show(items, emptyText = this.emptyText) {
    const focused = document.activeElement;
    const rows = new Map();
    for (const item of items) {
      let key = this.key(item);
      while (rows.has(key)) key += '+';
      const row =
        this.#rows.get(key) ??
        h(
          'tr',
          null,
          this.columns.map(column => h('td', { class: column.role, 'data-title': column.title })),
        );
      for (const [i, column] of this.columns.entries()) fill(row.cells[i], column.cell(item));
      rows.set(key, row);
    }
    this.#rows = rows;
    if (rows.size !== this.#body.rows.length || [...rows.values()].some((row, i) => row !== this.#body.rows[i])) {
      this.#body.replaceChildren(...rows.values());
      if (focused instanceof HTMLElement && this.#body.contains(focused)) focused.focus({ preventScroll: true });
    }
    this.table.hidden = items.length === 0;
    fill(this.empty, emptyText);
    this.empty.hidden = items.length > 0;
  }

  /**
   * fail withdraws the rows, which may no longer be true, and passes the error on.
   * @param {unknown} error
   * @returns {never}
   */
  fail(error) {
    this.show([], 'Not known at present.');
    throw error;
  }
}
