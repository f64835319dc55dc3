// Building blocks. Strings become text nodes, so nothing from the broker is ever markup.

/** @typedef {Node | string | number | false | null | undefined | unknown[]} Content An array holds more content. */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes A function handles that event. */
/** @typedef {HTMLElementTagNameMap & Pick<SVGElementTagNameMap, 'svg' | 'path'>} Elements */

/**
 * h makes an element.
 * @template {keyof Elements} Tag
 * @param {Tag} tag
 * @param {Attributes | null} [attributes]
 * @param {Content[]} children
 */
export function h(tag, attributes, ...children) {
  const node = ['svg', 'path'].includes(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    // A handler's result is dropped, since false would cancel the event.
    if (typeof value === 'function') Object.assign(node, { [`on${name}`]: (/** @type {Event} */ event) => void value(event) });
    else if (value != null && value !== false) node.setAttribute(name, value === true ? '' : String(value));
  }
  append(node, children);
  return /** @type {Elements[Tag]} */ (node);
}

/** @type {(node: Element, content: unknown) => void} */
function append(node, content) {
  if (Array.isArray(content)) for (const each of content) append(node, each);
  else if (content != null && content !== false && content !== '') node.append(content instanceof Node ? content : String(content));
}

/**
 * fill replaces a node's children only if they differ, which keeps focus and selection through a refresh.
 * A button that stays takes its successor's handler, since it may look the same and yet be about something else.
 * @param {Element} node
 * @param {Content[]} children
 */
export function fill(node, ...children) {
  const draft = h('div', null, children);
  const next = draft.childNodes;
  if (next.length !== node.childNodes.length || [...next].some((child, i) => !child.isEqualNode(node.childNodes[i]))) {
    node.replaceChildren(...next);
    return;
  }
  const successors = draft.querySelectorAll('button');
  node.querySelectorAll('button').forEach((kept, i) => {
    kept.onclick = successors[i].onclick;
  });
}

/**
 * element finds a part of index.html.
 * @param {string} selector
 */
export const element = selector => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @type {(text: Content, tone: 'good' | 'warn' | 'bad' | 'dim', href?: string) => HTMLElement} */
export const badge = (text, tone, href) => h(href ? 'a' : 'span', { class: `badge ${tone}`, href }, text);

/** @type {(label: Content, click: (event: MouseEvent) => unknown, tone?: string) => HTMLButtonElement} */
export const button = (label, click, tone) => h('button', { type: 'button', class: tone, click }, label);

/** @type {(label: string, href: string) => HTMLElement} */
export const linkButton = (label, href) => h('a', { class: 'button', href }, label);

/** @type {(title: string, ...content: Content[]) => HTMLElement} */
export const card = (title, ...content) => h('section', { class: 'card' }, h('div', { class: 'bar' }, h('h2', null, title)), content);

/** @type {(title: Content, ...rest: Content[]) => HTMLElement} */
export const heading = (title, ...rest) => h('header', { class: 'bar' }, h('h1', null, title), h('div', { class: 'bar' }, rest));

/** @type {(label: string, value: Content, options?: { href?: string, bad?: boolean, extra?: Content }) => HTMLElement} */
export function tile(label, value, { href, bad, extra } = {}) {
  return h(href ? 'a' : 'div', { class: `card tile ${bad ? 'bad' : ''}`, href }, label, h('strong', null, value), extra);
}

/**
 * facts lists the names that have a value.
 * @param {Content[][]} pairs
 */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value != null && value !== '' && value !== false);
  return h(
    'dl',
    null,
    given.map(([name, value]) => [h('dt', null, name), h('dd', null, value)]),
  );
}
