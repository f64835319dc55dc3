import { get, reason, search } from './api.js';
import { button, fill, h } from './dom.js';
import { number } from './format.js';
import { go, hrefWith, parameter } from './place.js';
import { Reading } from './reading.js';
import { Rows } from './rows.js';

/** @import { Query } from './api.js' */
/** @import { Content } from './dom.js' */
/** @import { Column } from './rows.js' */

/**
 * @typedef {object} Placement Where a table is, and which rows it shows there.
 * @property {string} title
 * @property {string} [name] begins its parameters in the URL. A page's main table has none.
 * @property {Query} [query]
 * @property {Record<string, (value: string) => string>} [filters] are parameters of the URL that are passed on, with how to say each.
 * @property {number} [limit]
 * @property {boolean} [searchable]
 * @property {string} [empty]
 * @property {Content} [controls]
 */

/**
 * @template Row
 * @typedef {object} Listing
 * @property {string | (() => Row[])} source is a route, or gives all the rows of a list that is known to be short.
 * @property {Column<Row>[]} columns
 * @property {(row: Row) => string} key
 * @property {string} sort
 * @property {string} empty
 * @property {() => string} [state] is given if the route reads messages, and makes the table a Reading.
 */

/**
 * A Table is one page of a list. The broker searches and sorts it, so its length costs the browser nothing.
 * @template Row
 */
export class Table {
  total = 0;
  #options;
  #latest = 0;
  #reading = new Reading(signal => this.#read(signal), { repeats: true });
  #narrowed = h('p', { class: 'narrowed' });
  #range = h('span');
  #previous = button('Previous', () => this.#go({ page: this.#page > 2 ? this.#page - 1 : '' }));
  #next = button('Next', () => this.#go({ page: this.#page + 1 }));
  #pager = h('div', { class: 'bar pager', hidden: true }, this.#range, this.#previous, this.#next);
  #search;
  #searched = ''; // as the URL has it, which is behind while the operator types

  /** @param {Placement & Listing<Row>} options */
  constructor(options) {
    const { title, name, searchable = true, controls, columns, key, empty } = options;
    this.#options = { limit: 50, ...options };
    this.rows = new Rows(columns, key, empty);
    this.#search = h('input', {
      type: 'search',
      placeholder: 'Search',
      'aria-label': `Search ${title}`,
      hidden: !searchable,
      input: () => this.#typed(),
    });
    const bar = h('div', { class: 'bar' }, h('h2', null, title), controls, this.#search);
    this.node = h('section', { class: 'card', 'data-at': name }, bar, this.#narrowed, this.#reading.note, this.rows.node, this.#pager);
    for (const [i, column] of columns.entries()) {
      if (column.sort)
        fill(
          this.rows.head.cells[i],
          button(column.title, () => this.#sortBy(column)),
        );
    }
  }

  /** @param {string} own */
  #nameOf(own) {
    return [this.#options.name, own].filter(Boolean).join('.');
  }

  /** @type {(changes: Query, options?: { replace: boolean }) => void} */
  #go(changes, options) {
    go(Object.fromEntries(Object.entries(changes).map(([own, value]) => [this.#nameOf(own), value])), options);
  }

  get #page() {
    const page = Number(parameter(this.#nameOf('page')));
    return Number.isInteger(page) && page > 0 ? Math.min(page, 1e7) : 1;
  }

  get #sort() {
    const given = parameter(this.#nameOf('sort'));
    return this.rows.columns.some(column => column.sort === given.replace(/^-/, '')) ? given : this.#options.sort;
  }

  // Back undoes a whole search, and not its last letter.
  #typed() {
    const replace = this.#searched !== '';
    this.#searched = this.#search.value;
    this.#go({ search: this.#searched, page: '' }, { replace });
  }

  /** @param {Column<Row>} column */
  #sortBy({ sort, role }) {
    const [first, second] = role === 'amount' ? [`-${sort}`, sort] : [sort, `-${sort}`];
    this.#go({ sort: this.#sort === first ? second : first, page: '' });
  }

  #query() {
    const { query, filters = {}, limit } = this.#options;
    const given = Object.fromEntries(Object.keys(filters).map(name => [name, parameter(name)]));
    return { ...query, ...given, search: parameter(this.#nameOf('search')), sort: this.#sort, offset: (this.#page - 1) * limit, limit };
  }

  async refresh() {
    const { source, state } = this.#options;
    const query = this.#query();
    const request = ++this.#latest;
    this.#showControls(query.search, query.sort);
    if (typeof source !== 'string') return this.#show(pageOf(source(), query));
    if (state) return this.#reading.follow(state(), JSON.stringify(query));
    /** @type {{ items: Row[], total: number, offset: number }} */
    const page = await get(source, query).catch(error => this.rows.fail(error));
    if (request === this.#latest) this.#show(page);
  }

  /** @param {AbortSignal} signal */
  async #read(signal) {
    try {
      /** @type {{ items: Row[], total: number, offset: number }} */
      const page = await search(String(this.#options.source), this.#query(), signal);
      if (!signal.aborted) this.#show(page);
      return true;
    } catch (error) {
      if (!signal.aborted) this.#show({ items: [], total: 0, offset: 0 }, h('span', { class: 'bad' }, reason(error)));
      return false;
    }
  }

  /** @type {(searched: string, sort: string) => void} */
  #showControls(searched, sort) {
    if (searched !== this.#searched) {
      this.#searched = searched;
      this.#search.value = searched;
    }
    for (const [i, column] of this.rows.columns.entries()) {
      this.rows.head.cells[i].ariaSort = { [`${column.sort}`]: 'ascending', [`-${column.sort}`]: 'descending' }[sort] ?? null;
    }
    const filters = Object.entries(this.#options.filters ?? {}).filter(([name]) => parameter(name));
    const showAll = hrefWith(Object.fromEntries(filters.map(([name]) => [name, ''])));
    const words = filters.map(([name, say]) => say(parameter(name))).join(', and ');
    fill(this.#narrowed, filters.length > 0 && [`Only those ${words}. `, h('a', { href: showAll }, 'Show all')]);
  }

  /** @type {(page: { items: Row[], total: number, offset: number }, problem?: Content) => void} */
  #show({ items, total, offset }, problem) {
    const { limit } = this.#options;
    if (!this.node.isConnected) return; // the URL is another page's by now
    if (offset > 0 && offset >= total) {
      this.#go({ page: total > limit ? Math.ceil(total / limit) : '' }, { replace: true });
      return;
    }
    this.total = total;
    const isNarrowed = this.#searched !== '' || this.#narrowed.hasChildNodes();
    this.rows.show(items, problem ?? (isNarrowed ? 'Nothing matches.' : undefined));
    this.#range.textContent = `${number(offset + 1)}–${number(offset + items.length)} of ${number(total)}`;
    this.#pager.hidden = total <= limit;
    this.#previous.disabled = offset === 0;
    this.#next.disabled = offset + limit >= total;
  }
}

/**
 * pageOf does for a short list what the broker does for a route.
 * @type {<Row>(rows: Row[], query: { search: string, sort: string, offset: number, limit: number }) => { items: Row[], total: number, offset: number }}
 */
function pageOf(rows, { search, sort, offset, limit }) {
  const wanted = search.trim().toLowerCase();
  const field = /** @type {keyof typeof rows[0]} */ (sort.replace(/^-/, ''));
  const found = rows.filter(row => Object.values(row ?? {}).some(value => typeof value === 'string' && value.toLowerCase().includes(wanted)));
  found.sort((a, b) => (Number(a[field] > b[field]) - Number(a[field] < b[field])) * (field === sort ? 1 : -1));
  return { items: found.slice(offset, offset + limit), total: found.length, offset };
}
