import { h } from './dom.js';
import { go, parameter } from './place.js';

// A SelectorBox is where the operator types the URL's parameter "selector".
export class SelectorBox {
  input = h('input', {
    name: 'selector',
    'aria-label': 'Selector',
    placeholder: "Selector, such as region = 'eu' AND total > 100",
    spellcheck: 'false',
    autocomplete: 'off',
  });
  controls = [this.input, h('button', null, 'Browse')];
  #submitted = '';
  #resets;

  /** @param {import('./api.js').Query} resets are the parameters that a new selector changes too. */
  constructor(resets) {
    this.#resets = resets;
    this.follow();
  }

  /** @param {Event} event */
  submit = event => {
    event.preventDefault();
    this.#submitted = this.input.value.trim();
    go({ selector: this.#submitted, ...this.#resets });
  };

  get isSubmitted() {
    return this.input.value.trim() === parameter('selector').trim();
  }

  // follow shows a selector that has come by a link or by Back, and otherwise leaves alone what is being typed.
  follow() {
    if (this.#submitted === parameter('selector')) return;
    this.#submitted = parameter('selector');
    this.input.value = this.#submitted;
  }
}
