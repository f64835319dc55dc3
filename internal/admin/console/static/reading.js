import { session } from './api.js';
import { fill, h } from './dom.js';
import { time } from './format.js';

/**
 * stateOf differs whenever one of some counters does. They begin again with each broker.
 * @param {unknown[]} counters
 */
export const stateOf = (...counters) => [session.broker.started, session.broker.replication?.term, ...counters].join();

/**
 * queueState differs whenever a queue's messages may.
 * @param {Api.Destination} q
 */
export const queueState = q => stateOf(q.size, q.in_flight, q.enqueued, q.dequeued, q.expired);

// After a read, the broker is left alone for so many times as long as that took.
const restIfChanged = 4;
const restOtherwise = 20;
// A refresh waits this long for a read, so that a quick one is shown together with the counts.
const briefly = 500;

// What the operator has changed is shown without a rest.
let lastChange = 0;
addEventListener('changed', () => {
  lastChange = Date.now();
});

// A Reading is a part of a page that may have to read a whole queue. It is renewed when the queue
// changes, but a deep queue's less often, and meanwhile its note says that it is out of date.
export class Reading {
  note = h('p', { class: 'note' });
  #read;
  #repeats;
  #state = ''; // the queue's latest
  #question = '';
  #aborter = new AbortController();
  #shown = { state: '', began: 0 };
  #last = { began: 0, ended: 0 };
  /** @type {Promise<boolean> | null} */
  #running = null;

  /**
   * With repeats, read is also called while the queue stays the same.
   * @param {(signal: AbortSignal) => Promise<boolean>} read resolves to whether it has succeeded. A new question aborts it, which stops the broker's work too.
   */
  constructor(read, { repeats = false } = {}) {
    this.#read = read;
    this.#repeats = repeats;
  }

  /**
   * follow reads if that is due, and at once if the question is a new one, such as another selector.
   * @param {string} state
   */
  async follow(state, question = '') {
    this.#state = state;
    const { began, ended } = this.#last;
    const changed = state !== this.#shown.state;
    const rest = lastChange > began ? 0 : (ended - began) * (changed ? restIfChanged : restOtherwise);
    const due = (changed || this.#repeats) && Date.now() >= ended + rest;
    if (question !== this.#question || (due && !this.#running)) this.#renew();
    this.#question = question;
    await Promise.race([this.#running, new Promise(resolve => setTimeout(resolve, briefly))]);
    this.#showNote();
  }

  async #renew() {
    const attempt = { state: this.#state, began: Date.now() };
    this.#aborter.abort();
    this.#aborter = new AbortController();
    const running = this.#read(this.#aborter.signal);
    this.#running = running;
    const succeeded = await running;
    if (running !== this.#running) return;
    this.#running = null;
    this.#last = { began: attempt.began, ended: Date.now() };
    this.#shown = succeeded ? attempt : { state: '', began: 0 };
    this.#showNote();
  }

  #showNote() {
    const { state, began } = this.#shown;
    fill(this.note, began > 0 && state !== this.#state && `Out of date: this was read at ${time(began)}, and has changed since.`);
  }
}
