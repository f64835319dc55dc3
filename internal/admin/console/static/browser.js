import { download, isAdmin, Refusal, reason, search } from './api.js';
import { editButton } from './compose.js';
import { actionButton, show } from './dialog.js';
import { badge, button, fill, h, linkButton } from './dom.js';
import { causeText, count, literal, number, time } from './format.js';
import { destinationLink } from './links.js';
import { maxShownBytes, messageView, ownProperties, preview } from './message.js';
import { converting, mismatch } from './mismatch.js';
import { order } from './orders.js';
import { go, href, hrefWith, parameter } from './place.js';
import { Reading } from './reading.js';
import { actions, prose, Rows, subject, text } from './rows.js';
import { SelectorBox } from './selectorbox.js';
import { exportButton } from './transfer.js';

/** @import { Query } from './api.js' */
/** @import { Content } from './dom.js' */
/** @import { Action } from './orders.js' */
/** @import { Column } from './rows.js' */

const pageSize = 25;

/**
 * @typedef {object} Backlog
 * @property {string} route has /messages and /body under it.
 * @property {Query} [query]
 * @property {string} [exportRoute] has /export under it, if route does not.
 * @property {string} [queue] is its name, if its messages can be changed.
 * @property {boolean} [deadLetters] shows each one's cause in place of its properties.
 * @property {string} [selector] is fixed, and takes the place of the operator's.
 */

/** @param {Api.Message} m */
const keyOf = m => `${m.position} ${m.id}`;

// A Browser shows the messages of a queue or a subscription. Its parameters in the URL are selector, convert
// (strings count as numbers), in_flight, and after, which has the position before each page up to this one.
export class Browser {
  #backlog;
  #reading = new Reading(signal => this.#load(signal));
  #question = '';
  #next = '';
  #isRefused = false; // the buttons for all messages would be too
  /** @type {Api.Message[]} */
  #messages = [];
  /** @type {Set<string>} */
  #selected = new Set();

  #box = new SelectorBox({ convert: '', after: '' });
  #buttons = h('div', { class: 'bar' });
  #narrowed = h('p', { class: 'narrowed' });
  #error = h('p', { class: 'error', role: 'alert' });
  #range = h('span');
  #previous = button('Previous', () => go({ after: this.#trail.slice(0, -1).join('.') }));
  #more = button('Next', () => go({ after: [...this.#trail, this.#next].join('.') }));
  #pager = h('div', { class: 'bar pager' }, this.#range, this.#previous, this.#more);
  #all = h('input', { type: 'checkbox', 'aria-label': 'Select all on this page', change: () => this.#selectAll() });
  #rows;

  /** @param {Backlog} backlog */
  constructor(backlog) {
    this.#backlog = backlog;
    this.#rows = new Rows(this.#columns(), keyOf, 'No messages.');
    if (this.#queue) fill(this.#rows.head.cells[0], this.#all);
    const selector = !backlog.selector && this.#box.controls;
    const form = h('form', { class: 'bar', submit: this.#box.submit }, h('h2', null, 'Messages'), selector, this.#buttons);
    this.node = h(
      'section',
      { class: 'card', 'data-at': 'messages' },
      form,
      this.#narrowed,
      this.#error,
      this.#reading.note,
      this.#rows.node,
      this.#pager,
    );
  }

  // The queue, if the operator may change its messages.
  get #queue() {
    return (isAdmin() && this.#backlog.queue) || '';
  }

  get #trail() {
    return parameter('after').split('.').filter(Boolean);
  }

  get #selector() {
    const typed = parameter('selector');
    return this.#backlog.selector ?? (typed && parameter('convert') ? converting(typed) : typed);
  }

  /** @param {string} state differs whenever the messages may. */
  follow(state) {
    this.#box.follow();
    const question = JSON.stringify([this.#selector, parameter('in_flight'), this.#trail]);
    if (question !== this.#question) {
      this.#question = question;
      this.#showRows([], 'Searching…'); // or the buttons would act on other messages than those shown
      fill(
        this.#narrowed,
        parameter('in_flight') && ['Only those in flight. ', h('a', { href: hrefWith({ in_flight: '', after: '' }) }, 'Show all'), ' '],
        parameter('convert') && ['Strings count as numbers here. ', h('a', { href: hrefWith({ convert: '', after: '' }) }, 'Compare as JMS does')],
      );
    }
    return this.#reading.follow(state, question);
  }

  /** @type {(query: Query, signal?: AbortSignal) => Promise<Api.Messages>} */
  #search(query, signal) {
    return search(`${this.#backlog.route}/messages`, { ...this.#backlog.query, ...query }, signal);
  }

  /** @param {AbortSignal} signal */
  async #load(signal) {
    const trail = this.#trail;
    const query = { selector: this.#selector, in_flight: parameter('in_flight') && true, after: trail.at(-1), limit: pageSize, max_body: 200 };
    try {
      const { items, next } = await this.#search(query, signal);
      const emptyText = items.length === 0 && trail.length === 0 ? await this.#whyNone(query, signal) : undefined;
      if (signal.aborted || !this.node.isConnected) return false;
      if (items.length === 0 && trail.length > 0) go({ after: trail.slice(0, -1).join('.') }, { replace: true });
      fill(this.#error);
      this.#isRefused = false;
      this.#showRows(items, emptyText, next);
      return true;
    } catch (error) {
      if (signal.aborted) return false;
      const isRefusal = error instanceof Refusal;
      const isNews = this.#error.textContent !== reason(error);
      if (isRefusal && error.column && isNews) this.#box.input.setSelectionRange(error.column - 1, error.column);
      fill(this.#error, reason(error));
      this.#isRefused = isRefusal;
      if (isRefusal || this.#messages.length === 0) this.#showRows([], 'Nothing can be shown.');
      return false;
    }
  }

  /** @type {(query: Query & { selector: string }, signal: AbortSignal) => Promise<Content>} */
  async #whyNone(query, signal) {
    const { selector } = query;
    if (!selector || this.#backlog.selector) return undefined;
    const none = 'No message matches the selector.';
    if (converting(selector) === selector) return none;
    const [missed] = (await this.#search({ ...query, selector: converting(selector), limit: 1, max_body: 0 }, signal)).items;
    return [none, missed && [' ', mismatch(selector, missed), ' ', linkButton('Count strings as numbers', hrefWith({ convert: true }))]];
  }

  /** @type {(messages: Api.Message[], emptyText: Content, next?: string) => void} */
  #showRows(messages, emptyText, next = '') {
    [this.#messages, this.#next] = [messages, next];
    this.#rows.show(messages, emptyText);
    this.#range.textContent = `Page ${number(this.#trail.length + 1)}`;
    this.#previous.disabled = this.#trail.length === 0;
    this.#more.disabled = !next;
    this.#pager.hidden = messages.length === 0;
    this.#showSelection();
  }

  #selectAll() {
    this.#selected = new Set(this.#all.checked ? this.#messages.map(keyOf) : []);
    this.#showSelection();
  }

  /** @param {Api.Message} m */
  #toggle(m) {
    if (!this.#selected.delete(keyOf(m))) this.#selected.add(keyOf(m));
    this.#showSelection();
  }

  // showSelection forgets the messages that have left the page.
  #showSelection() {
    const selected = this.#messages.filter(m => this.#selected.has(keyOf(m)));
    this.#selected = new Set(selected.map(keyOf));
    for (const box of this.#rows.table.tBodies[0].querySelectorAll('input')) box.checked = this.#selected.has(box.value);
    this.#all.checked = selected.length > 0 && selected.length === this.#messages.length;
    this.#all.indeterminate = selected.length > 0 && !this.#all.checked;
    if (selected.length > 0) fill(this.#buttons, h('b', null, `${count(selected.length, 'message')} selected`), this.#buttonsFor(selected));
    else fill(this.#buttons, !this.#isRefused && !parameter('in_flight') && !this.#backlog.selector && this.#buttonsForAll());
  }

  /** @returns {Column<Api.Message>[]} */
  #columns() {
    /** @type {Column<Api.Message>} */
    const choice = {
      title: '',
      role: 'choice',
      cell: m => h('input', { type: 'checkbox', value: keyOf(m), 'aria-label': `Select ${m.id}`, change: () => this.#toggle(m) }),
    };
    /** @type {Column<Api.Message>} */
    const failure = prose('Cause', undefined, m => [
      h('span', { class: 'clipped' }, causeText(m.cause ?? '')),
      m.original_destination && h('small', null, 'in ', destinationLink(m.original_destination)),
    ]);
    /** @type {Column<Api.Message>} */
    const properties = prose('Properties', undefined, m => {
      const shown = ownProperties(m)
        .slice(0, 8)
        .map(([name, value]) => `${name}=${literal(value).slice(0, 200)}`);
      return shown.length > 0 && h('span', { class: 'clipped' }, shown.join('  '));
    });
    return [
      ...(this.#queue ? [choice] : []),
      subject('Message', undefined, m => [
        h('button', { type: 'button', class: 'link', title: m.id, click: () => this.#open(m) }, m.id.length > 16 ? `…${m.id.slice(-14)}` : m.id),
        m.in_flight && badge('in flight', 'good', hrefWith({ in_flight: true, after: '' })),
      ]),
      text('Sent', undefined, m => time(m.timestamp)),
      this.#backlog.deadLetters ? failure : properties,
      prose('Body', undefined, m => h('code', { class: 'clipped' }, preview(m))),
      actions(m => this.#buttonsFor([m])),
    ];
  }

  /** @param {Api.Message[]} messages */
  #buttonsFor(messages) {
    const queue = this.#queue;
    const parts = messages.map(message => ({ queue, message }));
    /** @type {(label: string, action: Action, tone?: string) => Content} */
    const orderButton = (label, action, tone) => actionButton(label, () => order(action, parts), tone);
    const waiting = messages.filter(m => !m.in_flight);
    if (!queue) return [];
    if (waiting.length === 0) return [orderButton('Copy', 'copy')];
    return [
      waiting.some(m => m.cause != null) && orderButton('Retry', 'retry'),
      orderButton('Move', 'move'),
      orderButton('Copy', 'copy'),
      editButton(queue, waiting),
      orderButton('Delete', 'purge', 'danger'),
    ];
  }

  // buttonsForAll act on all that the selector matches, on every page.
  #buttonsForAll() {
    const queue = this.#queue;
    /** @type {(label: string, action: Action, tone?: string) => Content} */
    const orderButton = (label, action, tone) => actionButton(label, () => order(action, [{ queue, selector: this.#browsedSelector() }]), tone);
    return [
      exportButton(this.#backlog.exportRoute ?? this.#backlog.route, () => this.#browsedSelector()),
      queue && [
        this.#backlog.deadLetters && orderButton('Retry all', 'retry', 'primary'),
        orderButton('Move', 'move'),
        orderButton('Copy', 'copy'),
        orderButton('Purge', 'purge', 'danger'),
      ],
    ];
  }

  #browsedSelector() {
    if (!this.#box.isSubmitted) throw new Error('browse with that selector first, to see what it matches.');
    return this.#selector;
  }

  /** @param {Api.Message} listed */
  async #open(listed) {
    const which = { id: listed.id, position: listed.position };
    const whole = await this.#search({ ...which, max_body: maxShownBytes, types: true }).then(({ items }) => items[0], reason);
    if (document.querySelector('dialog') || !this.node.isConnected) return; // after another click meanwhile
    const trace = h('p', null, h('a', { href: href('trace', { id: listed.id }) }, 'Trace this message'));
    if (typeof whole !== 'object') {
      show(listed.id, [h('p', { class: 'note' }, whole ?? 'This message has left since it was listed.'), messageView(listed), trace], { wide: true });
      return;
    }
    const save = () => download(`${this.#backlog.route}/body`, { ...this.#backlog.query, ...which });
    show(listed.id, [messageView(whole, save), trace], { wide: true });
  }
}
