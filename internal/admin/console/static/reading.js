import { session } from './api.js';
import { fill, h } from './dom.js';
import { time } from './format.js';

// stateOf differs whenever a queue's messages may. The counters begin again with each broker.
/** @param {Api.Destination} q */
export function stateOf(q) {
  const { started, replication } = session.broker;
  return [started, replication?.term, q.size, q.in_flight, q.enqueued, q.dequeued, q.expired].join();
}

// After a read, the broker is left alone for so many times as long as that took.
const restIfChanged = 4;
const restOtherwise = 20;
// A refresh waits this long for a read, so that a quick one is shown together with the counts.
const briefly = 500;

// A Reading is a part of a page that may have to read a whole queue. It is renewed when the queue
// changes, but a deep queue's less often, and meanwhile its note says that it is out of date.
/** @template [Asked=void] */
export class Reading {
  note = h('p', { class: 'note' });
  #read;
  #repeats;
  #state = ''; // the queue's latest
  #shown = { state: '', began: 0, ended: 0, took: 0 };
  /** @type {Promise<boolean> | null} */
  #running = null;

  // read resolves to whether it has succeeded. With repeats it is also called while the queue stays the same.
  /** @param {(asked?: Asked) => Promise<boolean>} read */
  constructor(read, { repeats = false } = {}) {
    this.#read = read;
    this.#repeats = repeats;
  }

  /** @param {string} state */
  async follow(state) {
    this.#state = state;
    const { ended, took } = this.#shown;
    const changed = state !== this.#shown.state;
    const due = (changed || this.#repeats) && Date.now() >= ended + took * (changed ? restIfChanged : restOtherwise);
    if (due && !this.#running) this.renew();
    await Promise.race([this.#running, new Promise(resolve => setTimeout(resolve, briefly))]);
    this.#showNote();
  }

  // renew reads at once, and passes its argument on.
  /** @param {Asked} [asked] */
  async renew(asked) {
    const state = this.#state;
    const began = Date.now();
    const running = this.#read(asked);
    this.#running = running;
    const succeeded = await running;
    if (running !== this.#running) return;
    this.#running = null;
    this.#shown = { ...this.#shown, ...(succeeded && { state, began }), ended: Date.now(), took: Date.now() - began };
    this.#showNote();
  }

  // hurry has the next change shown without a rest, as is due to one that the operator has made.
  hurry() {
    this.#shown.took = 0;
  }

  #showNote() {
    const { state, began } = this.#shown;
    fill(this.note, began > 0 && state !== this.#state && `Out of date: the queue has changed since this was read at ${time(began)}.`);
  }
}
