import { get } from './api.js';
import { button, fill, h } from './dom.js';
import { number } from './format.js';
/** @import { Content } from './dom.js' */

/**
 * @template Row
 * @typedef {{ title: string, cell: (row: Row) => Content, sort?: keyof Row & string, right?: boolean }} Column Its sort is a field of the API.
 */

/** @type {<Row>(title: string, sort: NoInfer<keyof Row & string>, cell?: (row: Row) => Content) => Column<Row>} */
export const text = (title, sort, cell = row => String(row[sort] ?? '')) => ({ title, sort, cell });
/** @type {<Row>(title: string, sort: NoInfer<keyof Row & string>, format?: (value: number) => string) => Column<Row>} */
export const amount = (title, sort, format = number) => ({ title, sort, cell: row => format(/** @type {number} */ (row[sort])), right: true });
/** @type {<Row>(cell: (row: Row) => Content) => Column<Row>} */
export const actions = cell => ({ title: '', cell, right: true });

// Rows keeps a table's rows by key, so that a refresh touches only the cells that changed.
/** @template Row */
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
    this.head = h('tr');
    this.empty = h('p', { class: 'empty', hidden: true });
    this.head.append(...columns.map(column => h('th', { scope: 'col', class: column.right && 'right' }, column.title)));
    this.table = h('table', null, h('thead', null, this.head), this.#body);
    this.node = h('div', { class: 'scroll' }, this.table, this.empty);
  }

  /** @param {Row[]} items */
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
          this.columns.map(column => h('td', { class: column.right && 'right' })),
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

  // fail withdraws the rows, which may no longer be true, and passes the error on.
  /**
   * @param {unknown} error
   * @returns {never}
   */
  fail(error) {
    this.show([], 'Not known at present.');
    throw error;
  }
}

// A Table is one page of a list. The broker searches and sorts it, so its length costs the browser nothing.
/** @template Row */
export class Table {
  #offset = 0;
  #latest = 0;

  /** @param {{ title: string, source: string, query?: import('./api.js').Query, columns: Column<Row>[], key: (row: Row) => string, sort: string, empty: string, limit?: number, search?: boolean }} options */
  constructor({ title, source, query, columns, key, sort, empty, limit = 50, search = true }) {
    this.source = source;
    this.query = query;
    this.sort = sort;
    this.limit = limit;
    this.rows = new Rows(columns, key, empty);
    this.search = h('input', {
      type: 'search',
      placeholder: 'Search',
      'aria-label': `Search ${title}`,
      hidden: !search,
      input: () => this.#turnTo(0),
    });
    this.range = h('span');
    this.previous = button('Previous', () => this.#turnTo(this.#offset - limit));
    this.next = button('Next', () => this.#turnTo(this.#offset + limit));
    this.pager = h('div', { class: 'bar pager', hidden: true }, this.range, this.previous, this.next);
    this.node = h('section', { class: 'card' }, h('div', { class: 'bar' }, h('h2', null, title), this.search), this.rows.node, this.pager);
    for (const [i, column] of columns.entries())
      if (column.sort)
        fill(
          this.rows.head.cells[i],
          button(column.title, () => this.#sortBy(column)),
        );
  }

  /** @param {Column<Row>} column */
  #sortBy(column) {
    const [first, second] = column.right ? [`-${column.sort}`, `${column.sort}`] : [`${column.sort}`, `-${column.sort}`];
    this.sort = this.sort === first ? second : first;
    this.#turnTo(0);
  }

  /** @param {number} offset */
  #turnTo(offset) {
    this.#offset = Math.max(offset, 0);
    this.refresh().catch(() => dispatchEvent(new Event('changed'))); // the page's own refresh reports it
  }

  async refresh() {
    const request = ++this.#latest;
    const query = { ...this.query, search: this.search.value, sort: this.sort, offset: this.#offset, limit: this.limit };
    /** @type {{ items: Row[], total: number, offset: number }} */
    const { items, total, offset } = await get(this.source, query).catch(error => this.rows.fail(error));
    if (request !== this.#latest) return;
    if (items.length === 0 && offset > 0) return this.#turnTo(0);
    this.rows.show(items, query.search ? 'Nothing matches the search.' : undefined);
    this.rows.columns.forEach((column, i) => {
      const order = { [`${column.sort}`]: 'ascending', [`-${column.sort}`]: 'descending' }[this.sort];
      this.rows.head.cells[i].ariaSort = column.sort && order ? order : null;
    });
    this.range.textContent = `${number(offset + 1)}–${number(offset + items.length)} of ${number(total)}`;
    this.pager.hidden = total <= this.limit;
    this.previous.disabled = offset === 0;
    this.next.disabled = offset + this.limit >= total;
  }
}
