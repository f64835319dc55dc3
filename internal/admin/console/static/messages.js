import { change, isAdmin, path, Refusal, reason, search } from './api.js';
import { actionButton, ask, show } from './dialog.js';
import { badge, button, facts, fill, h } from './dom.js';
import { bytes, literal, number, time } from './format.js';
import { order } from './orders.js';
import { Reading } from './reading.js';
import { actions, Rows } from './table.js';

const pageSize = 25;

// A Browser shows a queue's messages. Its page has its reading follow the queue.
export class Browser {
  #selector = ''; // the one whose results are shown, and so the one that the buttons act on
  #trail = [''];
  #next = '';
  #latest = 0;
  /** @type {Refusal | null} */
  #refusal = null; // of the selector that was last entered
  /** @type {Reading<{ selector?: string, trail: string[] }>} */
  reading = new Reading(asked => this.#load(asked));

  /**
   * @param {string} queue
   * @param {boolean} deadLetters
   */
  constructor(queue, deadLetters) {
    this.queue = queue;
    this.input = h('input', {
      name: 'selector',
      'aria-label': 'Selector',
      placeholder: "Selector, such as region = 'eu' AND total > 100",
      spellcheck: 'false',
      autocomplete: 'off',
    });
    this.error = h('p', { class: 'error', role: 'alert' });
    this.rows = new Rows(this.#columns(deadLetters), m => `${m.position} ${m.id}`, 'No messages.');
    this.previous = button('Previous', () => this.reading.renew({ trail: this.#trail.slice(0, -1) }));
    this.more = button('Next', () => this.reading.renew({ trail: [...this.#trail, this.#next] }));
    this.range = h('span');
    /** @param {Event} event */
    const submit = event => {
      event.preventDefault();
      this.reading.renew({ selector: this.input.value.trim(), trail: [''] });
    };
    this.node = h(
      'section',
      { class: 'card' },
      h(
        'form',
        { class: 'bar', submit },
        h('h2', null, deadLetters ? ['Dead letters in ', queueLink(queue)] : 'Messages'),
        this.input,
        h('button', null, 'Browse'),
        isAdmin() && [
          deadLetters && actionButton('Retry all', () => this.#order('retry'), 'primary'),
          actionButton('Move', () => this.#order('move')),
          actionButton('Copy', () => this.#order('copy')),
          actionButton('Purge', () => this.#order('purge'), 'danger'),
        ],
      ),
      this.error,
      this.reading.note,
      this.rows.node,
      h('div', { class: 'bar pager' }, this.range, this.previous, this.more),
    );
  }

  /**
   * @param {boolean} deadLetters
   * @returns {import('./table.js').Column<Api.Message>[]}
   */
  #columns(deadLetters) {
    /** @param {Api.Message} m */
    const open = m => h('button', { type: 'button', class: 'link', click: () => this.#open(m) }, m.id.length > 18 ? `…${m.id.slice(-16)}` : m.id);
    return [
      { title: 'Message', cell: m => [open(m), m.in_flight && badge('in flight', 'good')] },
      { title: 'Sent', cell: m => time(m.timestamp) },
      ...(deadLetters
        ? [
            { title: 'Failed in', cell: (/** @type {Api.Message} */ m) => m.original_destination },
            {
              title: 'Cause',
              cell: (/** @type {Api.Message} */ m) => h('span', { class: 'wrapped' }, m.cause?.replace(/^java\.lang\.Throwable: /, '')),
            },
          ]
        : [
            {
              title: 'Properties',
              cell: (/** @type {Api.Message} */ m) =>
                Object.entries(m.properties)
                  .slice(0, 8)
                  .map(([name, value]) => `${name}=${literal(value)}`)
                  .join('  '),
            },
          ]),
      { title: 'Body', cell: m => h('code', { class: 'clipped' }, m.kind === 'text' ? String(m.body) : `${m.kind}, ${bytes(m.body_bytes)}`) },
      actions(
        m =>
          isAdmin() &&
          !m.in_flight && [
            m.cause != null && actionButton('Retry', () => this.#order('retry', m)),
            actionButton('Delete', () => this.#order('purge', m), 'danger'),
          ],
      ),
    ];
  }

  // load shows the selector or page that was asked for, or else the present one again. It reports whether it has.
  /**
   * @param {{ selector?: string, trail: string[] }} [asked]
   * @returns {Promise<boolean>}
   */
  async #load(asked) {
    const { selector = this.#selector, trail = this.#trail } = asked ?? {};
    const request = ++this.#latest;
    if (asked || !this.range.textContent) this.range.textContent = 'Searching…';
    const query = { selector, after: trail.at(-1), limit: pageSize, max_body: 200 };
    /** @type {Partial<Api.Messages> & { error?: unknown }} */
    const { items, next, error } = await search(path`queues/${this.queue}/messages`, query).catch(error => ({ error }));
    if (request !== this.#latest) return false;
    if (items?.length === 0 && trail.length > 1) return this.#load({ selector, trail: trail.slice(0, -1) });
    if (asked) this.#refusal = error instanceof Refusal && error.status === 400 ? error : null;
    if (error instanceof Refusal && error.column) this.input.setSelectionRange(error.column - 1, error.column);
    fill(this.error, error ? reason(error) : this.#refusal?.message);
    if (items) {
      [this.#selector, this.#trail, this.#next] = [selector, trail, next ?? ''];
      this.rows.show(items, selector ? 'No message matches the selector.' : undefined);
    }
    this.range.textContent = `Page ${number(this.#trail.length)}`;
    this.previous.disabled = this.#trail.length === 1;
    this.more.disabled = !this.#next;
    return !error;
  }

  /** @param {Api.Message} listed */
  async #open(listed) {
    let m = listed;
    if (m.truncated) {
      /** @type {Api.Messages | null} */
      const whole = await search(path`queues/${this.queue}/messages`, { id: m.id, position: m.position, max_body: 1 << 20 }).catch(() => null);
      m = whole?.items[0] ?? m; // it may have been consumed since
    }
    if (document.querySelector('dialog')) return; // from another click meanwhile
    show(m.id, [
      facts([
        ['Kind', `${m.kind}, ${bytes(m.body_bytes)}${m.truncated ? ', not all shown' : ''}`],
        ['Sent', time(m.timestamp)],
        ['Expires', time(m.expires)],
        ['Priority', m.priority],
        ['Persistent', String(m.persistent)],
        ['Redeliveries', m.redeliveries],
        ['Came from', m.original_destination],
        ['Correlation id', m.correlation_id],
        ['Reply to', m.reply_to],
        ['Type', m.type],
        ['Group', m.group],
        ['User', m.user],
        ['Unreadable', m.error],
        ...Object.entries(m.properties).map(([name, value]) => [name, h('code', null, literal(value))]),
      ]),
      m.body != null && h('pre', { tabindex: 0 }, typeof m.body === 'string' ? String(m.body) : literal(m.body, 2)),
    ]);
  }

  /**
   * @param {'purge' | 'move' | 'copy' | 'retry'} action
   * @param {Api.Message} [message]
   */
  async #order(action, message) {
    if (!message && this.input.value.trim() !== this.#selector) throw new Error('browse with that selector first, to see what it matches.');
    return order(action, this.queue, message ? { message } : { selector: this.#selector });
  }
}

/** @param {string} name */
export const queueLink = name => h('a', { href: path`#/queues/${name}`, title: name }, name);

/** @type {(kind: string, name: string) => HTMLElement} */
export const sendButton = (kind, name) =>
  actionButton('Send', () =>
    ask(`Send a text message to ${name}`, h('label', null, 'Text', h('textarea', { name: 'text', rows: 6 })), 'Send', async fields => {
      /** @type {Api.Sent} */
      const sent = await change('POST', path`${kind}/${name}/messages`, fields);
      return `Sent ${sent.id}.`;
    }),
  );
