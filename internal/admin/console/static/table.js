import { get } from './api.js';
import { button, fill, h } from './dom.js';
import { number } from './format.js';

// A column is { title, cell(row), sort: the API's field, right }.
export const text = (title, sort, cell = row => row[sort]) => ({ title, sort, cell });
export const amount = (title, sort, format = number) => ({ title, sort, cell: row => format(row[sort]), right: true });
export const actions = cell => ({ title: '', cell, right: true });

// Rows keeps a table's rows by key, so that a refresh touches only the cells that changed.
export class Rows {
  #body = h('tbody');
  #rows = new Map();

  constructor(columns, key, emptyText) {
    Object.assign(this, { columns, key, emptyText, head: h('tr'), empty: h('p', { class: 'empty', hidden: true }) });
    this.head.append(...columns.map(column => h('th', { scope: 'col', class: column.right && 'right' }, column.title)));
    this.table = h('table', null, h('thead', null, this.head), this.#body);
    this.node = h('div', { class: 'scroll' }, this.table, this.empty);
  }

  show(items, emptyText = this.emptyText) {
    const focused = document.activeElement;
    const rows = new Map();
    for (const item of items) {
      let key = this.key(item);
      while (rows.has(key)) key += '+';
      const row = this.#rows.get(key) ?? h('tr', null, this.columns.map(column => h('td', { class: column.right && 'right' })));
      this.columns.forEach((column, i) => fill(row.cells[i], column.cell(item)));
      rows.set(key, row);
    }
    this.#rows = rows;
    if (rows.size !== this.#body.rows.length || [...rows.values()].some((row, i) => row !== this.#body.rows[i])) {
      this.#body.replaceChildren(...rows.values());
      if (this.#body.contains(focused)) focused.focus({ preventScroll: true });
    }
    this.table.hidden = items.length === 0;
    fill(this.empty, emptyText);
    this.empty.hidden = items.length > 0;
  }

  // fail withdraws the rows, which may no longer be true, and passes the error on.
  fail(error) {
    this.show([], 'Not known at present.');
    throw error;
  }
}

// A Table is one page of a list. The broker searches and sorts it, so its length costs the browser nothing.
export class Table {
  #offset = 0;
  #latest = 0;

  constructor({ title, source, query, columns, key, sort, empty, limit = 50, search = true }) {
    Object.assign(this, { source, query, sort, limit, rows: new Rows(columns, key, empty) });
    this.search = h('input', { type: 'search', placeholder: 'Search', 'aria-label': `Search ${title}`, hidden: !search, input: () => this.#turnTo(0) });
    this.range = h('span');
    this.previous = button('Previous', () => this.#turnTo(this.#offset - limit));
    this.next = button('Next', () => this.#turnTo(this.#offset + limit));
    this.pager = h('div', { class: 'bar pager', hidden: true }, this.range, this.previous, this.next);
    this.node = h('section', { class: 'card' }, h('div', { class: 'bar' }, h('h2', null, title), this.search), this.rows.node, this.pager);
    columns.forEach((column, i) => column.sort && fill(this.rows.head.cells[i], button(column.title, () => this.#sortBy(column))));
  }

  #sortBy(column) {
    const [first, second] = column.right ? [`-${column.sort}`, column.sort] : [column.sort, `-${column.sort}`];
    this.sort = this.sort === first ? second : first;
    this.#turnTo(0);
  }

  #turnTo(offset) {
    this.#offset = Math.max(offset, 0);
    this.refresh().catch(() => dispatchEvent(new Event('changed'))); // the page's own refresh reports it
  }

  async refresh() {
    const request = ++this.#latest;
    const query = { ...this.query, search: this.search.value, sort: this.sort, offset: this.#offset, limit: this.limit };
    const { items, total, offset } = await get(this.source, query).catch(error => this.rows.fail(error));
    if (request !== this.#latest) return;
    if (items.length === 0 && offset > 0) return this.#turnTo(0);
    this.rows.show(items, query.search ? 'Nothing matches the search.' : undefined);
    this.rows.columns.forEach((column, i) => {
      const order = { [column.sort]: 'ascending', [`-${column.sort}`]: 'descending' }[this.sort];
      this.rows.head.cells[i].ariaSort = column.sort && order ? order : null;
    });
    this.range.textContent = `${number(offset + 1)}–${number(offset + items.length)} of ${number(total)}`;
    this.pager.hidden = total <= this.limit;
    this.previous.disabled = offset === 0;
    this.next.disabled = offset + this.limit >= total;
  }
}
