import { fill, h } from './dom.js';

const span = 5 * 60 * 1000;

// A Chart draws the last minutes of one or two series.
export class Chart {
  /** @type {{ at: number, values: number[] }[]} */
  #points = [];

  /**
   * @param {string} title
   * @param {string[]} names
   * @param {(value: number) => string} format
   */
  constructor(title, names, format) {
    this.title = title;
    this.names = names;
    this.format = format;
    this.node = h('section', { class: 'card chart' });
  }

  /** @param {(number | null)[]} values */
  add(...values) {
    const now = Date.now();
    if (values.every(value => value != null)) this.#points.push({ at: now, values });
    this.#points = this.#points.filter(point => point.at > now - span);
    this.#draw(now, values);
  }

  /**
   * @param {number} now
   * @param {(number | null)[]} latest
   */
  #draw(now, latest) {
    const points = this.#points;
    const width = Math.max(now - (points[0]?.at ?? now), 20_000);
    const top = roundUp(Math.max(1, ...points.flatMap(point => point.values)));
    /** @param {{ at: number }} point */
    const x = point => (100 - (100 * (now - point.at)) / width).toFixed(2);
    const series = this.names.map((_, i) => {
      if (points.length === 0) return null;
      const line = `M${points.map(point => `${x(point)} ${(100 - (100 * point.values[i]) / top).toFixed(2)}`).join('L')}`;
      return [h('path', { class: `area series-${i}`, d: `${line}V100H${x(points[0])}Z` }), h('path', { class: `line series-${i}`, d: line })];
    });
    fill(
      this.node,
      h(
        'div',
        { class: 'bar' },
        h('h2', null, this.title),
        this.names.map((name, i) => h('span', { class: `series-${i}` }, `${name} `, h('b', null, latest[i] == null ? '–' : this.format(latest[i])))),
      ),
      h(
        'svg',
        { viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': `${this.title} over time` },
        h('path', { class: 'grid', d: 'M0 0H100M0 50H100M0 100H100' }),
        series,
      ),
      h('div', { class: 'bar axis' }, h('span', null, `last ${Math.round(width / 1000)} s`), `scale 0 to ${this.format(top)}`),
    );
  }
}

/** @param {number} n */
function roundUp(n) {
  const unit = 10 ** Math.floor(Math.log10(n));
  return unit * ([1, 2, 3, 4, 5, 8, 10].find(step => step * unit >= n) ?? 10);
}
