import { change, get, isAdmin, path } from './api.js';
import { ask, badge, button, facts, fill, h, toast } from './dom.js';
import { bytes, count, number, time } from './format.js';
import { Rows, actions } from './table.js';

const pageSize = 25;
const past = { purge: 'Deleted', move: 'Moved', copy: 'Copied', retry: 'Retried' };

// A Browser shows a queue's messages. It reads when asked and not on a timer, since a search may read the whole queue.
export class Browser {
  #selector = ''; // the one whose results are shown, and so the one that the buttons act on
  #trail = [''];
  #next;
  #latest = 0;

  constructor(queue, deadLetters) {
    this.queue = queue;
    this.input = h('input', { name: 'selector', 'aria-label': 'Selector', placeholder: "Selector, such as region = 'eu' AND total > 100", spellcheck: 'false', autocomplete: 'off' });
    this.error = h('p', { class: 'error', role: 'alert' });
    this.rows = new Rows(this.#columns(deadLetters), m => m.position, 'No messages.');
    this.previous = button('Previous', () => this.#load(this.#selector, this.#trail.slice(0, -1)));
    this.more = button('Next', () => this.#load(this.#selector, [...this.#trail, this.#next]));
    this.range = h('span');
    const submit = event => {
      event.preventDefault();
      this.#load(this.input.value.trim(), ['']);
    };
    this.node = h('section', { class: 'card' },
      h('form', { class: 'bar', submit }, h('h2', null, deadLetters ? ['Dead letters in ', queueLink(queue)] : 'Messages'), this.input, h('button', null, 'Browse'),
        isAdmin() && [
          deadLetters && button('Retry all', () => this.#order('retry'), 'primary'),
          button('Move', () => this.#order('move')), button('Copy', () => this.#order('copy')), button('Purge', () => this.#order('purge'), 'danger'),
        ]),
      this.error, this.rows.node, h('div', { class: 'bar pager' }, this.range, this.previous, this.more));
    this.reload();
  }

  #columns(deadLetters) {
    const open = m => h('button', { type: 'button', class: 'link', click: () => this.#open(m) }, m.id.length > 18 ? `…${m.id.slice(-16)}` : m.id);
    return [
      { title: 'Message', cell: m => [open(m), m.in_flight && badge('in flight', 'good')] },
      { title: 'Sent', cell: m => time(m.timestamp) },
      ...deadLetters
        ? [{ title: 'Failed in', cell: m => m.original_destination }, { title: 'Cause', cell: m => h('span', { class: 'wrapped' }, m.cause?.replace(/^java\.lang\.Throwable: /, '')) }]
        : [{ title: 'Properties', cell: m => Object.entries(m.properties).slice(0, 8).map(([name, value]) => `${name}=${show(value)}`).join('  ') }],
      { title: 'Body', cell: m => h('code', { class: 'clipped' }, m.kind === 'text' ? m.body : `${m.kind}, ${bytes(m.body_bytes)}`) },
      actions(m => isAdmin() && !m.in_flight && [m.cause != null && button('Retry', () => this.#order('retry', m)), button('Delete', () => this.#order('purge', m), 'danger')]),
    ];
  }

  reload() { return this.#load(this.#selector, this.#trail); }

  async #load(selector, trail) {
    const request = ++this.#latest;
    this.range.textContent = 'Searching…';
    try {
      const { items, next } = await get(path`queues/${this.queue}/messages`, { selector, after: trail.at(-1), limit: pageSize, max_body: 200 });
      if (request !== this.#latest) return;
      if (items.length === 0 && trail.length > 1) return this.#load(selector, trail.slice(0, -1));
      [this.#selector, this.#trail, this.#next] = [selector, trail, next];
      this.rows.show(items);
      fill(this.error);
    } catch (error) {
      fill(this.error, error.message);
      if (error.column) this.input.setSelectionRange(error.column - 1, error.column);
    }
    this.range.textContent = `Page ${number(this.#trail.length)}`;
    this.previous.disabled = this.#trail.length === 1;
    this.more.disabled = !this.#next;
  }

  async #open(listed) {
    let m = listed;
    if (m.truncated) {
      const whole = await get(path`queues/${this.queue}/messages`, { id: m.id, position: m.position, max_body: 1 << 20 }).catch(() => null);
      m = whole?.items[0] ?? m; // it may have been consumed since
    }
    await ask(m.id, [
      facts([
        ['Kind', `${m.kind}, ${bytes(m.body_bytes)}${m.truncated ? ', not all shown' : ''}`], ['Sent', time(m.timestamp)], ['Expires', time(m.expires)],
        ['Priority', m.priority], ['Persistent', String(m.persistent)], ['Redeliveries', m.redeliveries], ['Came from', m.original_destination],
        ['Correlation id', m.correlation_id], ['Reply to', m.reply_to], ['Type', m.type], ['Group', m.group], ['User', m.user], ['Unreadable', m.error],
        ...Object.entries(m.properties).map(([name, value]) => [name, h('code', null, show(value))]),
      ]),
      m.body != null && h('pre', { tabindex: 0 }, typeof m.body === 'string' ? m.body : JSON.stringify(m.body, null, 2)),
    ]);
  }

  // order acts on one message, or else on all that the selector matches.
  async #order(action, message) {
    if (!message && this.input.value.trim() !== this.#selector) {
      toast('Browse with that selector first, to see what it matches.');
      return;
    }
    const verb = message && action === 'purge' ? 'Delete' : action[0].toUpperCase() + action.slice(1);
    const which = message ? 'this message' : this.#selector ? `every message that matches ${this.#selector}` : 'every message';
    const content = {
      purge: h('p', null, 'This cannot be undone.'),
      retry: h('p', null, 'Each goes back to where it failed.'),
    }[action] ?? h('label', null, 'To queue', h('input', { name: 'to', required: true }));
    const fields = message && action === 'retry' ? {} : await ask(`${verb} ${which} in ${this.queue}?`, content, verb);
    if (!fields) return;
    // Dead letters from several queues of one virtual topic share their id.
    const chosen = message ? { ids: [message.id], position: message.position } : { selector: this.#selector || undefined };
    await change('POST', path`queues/${this.queue}/${action}`, { ...fields, ...chosen }, o =>
      `${past[action]} ${count(o.done, 'message')}.${o.in_flight ? ` Left ${number(o.in_flight)} that consumers hold.` : ''}${o.stranded ? ` Left ${number(o.stranded)} with nowhere to go.` : ''}`);
    await this.reload();
  }
}

const show = value => JSON.stringify(value);

export const queueLink = name => h('a', { href: path`#/queues/${name}`, title: name }, name);

export async function compose(kind, name) {
  const fields = await ask(`Send a text message to ${name}`, h('label', null, 'Text', h('textarea', { name: 'text', rows: 6 })), 'Send');
  if (fields) await change('POST', path`${kind}/${name}/messages`, fields, sent => `Sent ${sent.id}.`);
}
