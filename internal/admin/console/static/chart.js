// The charts of a depth and its rates: the broker's samples of the last hour, and then what the page itself sees.

import { find, session } from './api.js';
import { button, fill, h } from './dom.js';
import { number, rate } from './format.js';

/**
 * @typedef {object} Point
 * @property {number} at by this browser's clock
 * @property {number} size
 * @property {number | null} in
 * @property {number | null} out
 * @property {boolean} [first] nothing is known of the time just before it.
 */

/** @typedef {{ size: number, enqueued: number, dequeued: number }} Counts */
/** @typedef {{ from: number, to: number, runs: Point[][], gaps: number[][] }} Timeline A run is points with no gap between them. */

const minute = 60_000;
const spans = { '5 minutes': 5 * minute, '1 hour': 60 * minute };
/** @type {number | undefined} */
let chosenSpan;

const minutes = new Intl.DateTimeFormat(undefined, { hour: '2-digit', minute: '2-digit', hourCycle: 'h23' });
const seconds = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });

export class Charts {
  #route;
  #charts;
  #note = h('p');
  #buttons = h('div', { class: 'bar' });

  /** @type {Point[]} */
  #samples = [];
  #period = 0;
  #partial = false;
  #loadedAt = 0;
  #run = ''; // of the broker

  /** @type {(Point & Counts)[]} */
  #seen = [];

  /**
   * @param {string} title of the depth
   * @param {string} route of the samples
   */
  constructor(title, route) {
    this.#route = route;
    this.#charts = [new Chart(title, { size: 'messages' }, number), new Chart('Rate', { in: 'in', out: 'out' }, rate)];
    this.node = h(
      'div',
      { class: 'charts last' },
      h(
        'div',
        { class: 'columns' },
        this.#charts.map(chart => chart.node),
      ),
      h('footer', { class: 'bar' }, this.#note, this.#buttons),
    );
  }

  /** @param {Counts} counts */
  async refresh({ size, enqueued, dequeued }) {
    const run = `${session.broker.started} ${session.broker.id}`;
    if (run !== this.#run) this.#seen = [];
    this.#see({ size, enqueued, dequeued });
    if (run !== this.#run || this.#samples.length === 0 || Date.now() - this.#loadedAt > this.#period / 3) await this.#load();
    this.#run = run;
    this.#draw();
  }

  /** @param {Counts} counts */
  #see(counts) {
    const at = Date.now();
    const before = this.#seen.at(-1);
    if (before && at - before.at < 500) {
      before.size = counts.size; // too soon for a rate
      return;
    }
    // After a pause, as in a hidden tab, the broker's samples know better.
    const follows = before && at - before.at < 15_000 && counts.enqueued >= before.enqueued && counts.dequeued >= before.dequeued;
    /** @param {'enqueued' | 'dequeued'} field */
    const growth = field => (follows ? ((counts[field] - before[field]) * 1000) / (at - before.at) : null);
    this.#seen = follows ? this.#seen.filter(point => point.at > at - 6 * minute) : [];
    this.#seen.push({ ...counts, at, in: growth('enqueued'), out: growth('dequeued') });
  }

  async #load() {
    /** @type {Api.Samples | null} */
    const answer = await find(this.#route);
    if (!answer) return;
    this.#loadedAt = Date.now();
    const skew = this.#loadedAt - Date.parse(answer.now);
    this.#period = answer.period_seconds * 1000;
    this.#partial = answer.partial;
    this.#samples = answer.items.map((sample, i) => {
      // A rate is the average since the sample before, and so holds from the start of a run.
      const rated = sample.enqueue_rate === null ? answer.items[i + 1] : sample;
      const at = Date.parse(sample.time) + skew;
      return { at, size: sample.size, in: rated?.enqueue_rate ?? null, out: rated?.dequeue_rate ?? null, first: sample.enqueue_rate === null };
    });
  }

  #draw() {
    // The first minutes after a start would be too narrow to see in an hour.
    const isNew = !this.#samples.some(sample => sample.at < Date.now() - spans['5 minutes']);
    const span = chosenSpan ?? spans[isNew ? '5 minutes' : '1 hour'];
    // An hour has no room for the page's own points, and their short peaks would set its scale.
    const seen = span === spans['1 hour'] && !this.#partial ? this.#seen.slice(-1) : this.#seen;
    const timeline = arrange([...this.#samples.filter(sample => sample.at < seen[0].at), ...seen], this.#period, span);
    for (const chart of this.#charts) chart.draw(timeline);
    fill(this.#note, this.#explain(timeline));
    fill(
      this.#buttons,
      Object.entries(spans).map(([label, length]) => {
        const choice = button(label, () => {
          chosenSpan = length;
          this.#draw();
          this.#buttons.querySelectorAll('button')[Object.values(spans).indexOf(length)].focus();
        });
        choice.ariaPressed = String(span === length);
        return choice;
      }),
    );
  }

  /** @param {Timeline} timeline */
  #explain({ gaps }) {
    const last = gaps.at(-1);
    if (!last) return '';
    if (this.#partial) return 'Grey: not recorded, because too many queues and topics were in use.';
    const change = session.broker.replication ? 'this node became the leader' : 'the broker started';
    return `Grey: not recorded. Recording began at ${minutes.format(last[1])}, when ${change}.`;
  }
}

/** @type {(points: Point[], period: number, span: number) => Timeline} */
function arrange(points, period, span) {
  const to = points[points.length - 1].at;
  const from = to - span;
  /** @type {Point[][]} */
  const runs = [];
  const gaps = [];
  let known = from; // the time up to which runs and gaps account
  for (const point of points.filter(point => point.at > from - period)) {
    const breaks = point.first || point.at - known > 2 * period;
    if (breaks && point.at > from) gaps.push([known, point.at]);
    if (breaks || runs.length === 0) runs.push([]);
    runs[runs.length - 1].push(point);
    known = point.at;
  }
  return { from, to, runs, gaps };
}

/** @typedef {'size' | 'in' | 'out'} Field */

// A Chart draws one or two fields of the points, and gives the values under the pointer, or else the latest.
class Chart {
  #title;
  #series;
  #format;
  #legend = h('div', { class: 'bar' });
  #scale = h('p', { class: 'scale' });
  #axis = h('div', { class: 'axis' });
  #plot;
  /** @type {number | null} */
  #pointer = null; // from 0 at the left to 1

  /**
   * @param {string} title
   * @param {Partial<Record<Field, string>>} labels
   * @param {(value: number) => string} format
   */
  constructor(title, labels, format) {
    this.#title = title;
    this.#series = /** @type {[Field, string][]} */ (Object.entries(labels));
    this.#format = format;
    this.#plot = h('svg', { viewBox: '0 -2 100 104', preserveAspectRatio: 'none', role: 'img', 'aria-label': `${title} over time` });
    this.node = h('section', { class: 'card chart' }, this.#legend, this.#scale, this.#plot, this.#axis);
  }

  /** @param {Timeline} timeline */
  draw(timeline) {
    const { from, to, runs, gaps } = timeline;
    const points = runs.flat();
    const top = roundUp(Math.max(1, ...points.flatMap(point => this.#series.map(([field]) => point[field] ?? 0))));
    /** @param {number} at */
    const x = at => ((100 * (at - from)) / (to - from)).toFixed(2);
    const lines = this.#series.map(([field], i) =>
      runs.map(run => {
        const known = run.filter(point => point[field] !== null);
        if (known.length === 0) return null;
        const line = `M${known.map(point => `${x(point.at)} ${(100 - (100 * Number(point[field])) / top).toFixed(2)}`).join('L')}h0`;
        return [h('path', { class: `area series-${i}`, d: `${line}V100H${x(known[0].at)}Z` }), h('path', { class: `line series-${i}`, d: line })];
      }),
    );
    const pointed = this.#pointer === null ? null : from + this.#pointer * (to - from);
    fill(
      this.#plot,
      gaps.map(([start, end]) => h('path', { class: 'gap', d: `M${x(start)} 0H${x(end)}V100H${x(start)}Z` })),
      h('path', { class: 'grid', d: 'M0 0H100M0 50H100M0 100H100' }),
      lines,
      pointed !== null && h('path', { class: 'cursor', d: `M${x(pointed)} 0V100` }),
    );
    this.#showValues(timeline, pointed);
    fill(this.#scale, this.#format(top));
    fill(
      this.#axis,
      [minutes.format(from), minutes.format((from + to) / 2), 'now'].map(label => h('span', null, label)),
    );
    this.#plot.onpointermove = this.#plot.onpointerleave = event => {
      const { left, width } = this.#plot.getBoundingClientRect();
      this.#pointer = event.type === 'pointerleave' ? null : (event.clientX - left) / width;
      this.draw(timeline);
    };
  }

  /**
   * @param {Timeline} timeline
   * @param {number | null} pointed
   */
  #showValues({ to, runs, gaps }, pointed) {
    const at = pointed ?? to;
    const inGap = gaps.some(([start, end]) => start < at && at < end);
    const candidates = inGap ? [] : pointed === null ? runs[runs.length - 1] : runs.flat();
    const nearest = candidates.toSorted((a, b) => Math.abs(a.at - at) - Math.abs(b.at - at));
    fill(
      this.#legend,
      h('h2', null, this.#title),
      pointed !== null && h('span', { class: 'dim' }, seconds.format(nearest[0]?.at ?? at)),
      this.#series.map(([field, label], i) => {
        const value = nearest.find(point => point[field] !== null)?.[field];
        return h('span', { class: `series-${i}` }, `${label} `, h('b', null, value == null ? '–' : this.#format(value)));
      }),
    );
  }
}

/** @param {number} n */
function roundUp(n) {
  const unit = 10 ** Math.floor(Math.log10(n));
  return unit * ([1, 2, 3, 4, 5, 8, 10].find(step => step * unit >= n) ?? 10);
}
