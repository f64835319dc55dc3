// Building blocks. Strings become text nodes, so nothing from the broker is ever markup.

export function h(tag, attributes, ...children) {
  const node = ['svg', 'path'].includes(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === 'function') node[`on${name}`] = event => { value(event); }; // a result of false would cancel the event
    else if (value != null && value !== false) node.setAttribute(name, value === true ? '' : value);
  }
  node.append(...present(children));
  return node;
}

const present = children => children.flat(Infinity).filter(child => child != null && child !== false && child !== '');

// fill replaces a node's children only if they differ, which keeps focus and selection through a refresh.
// A button that stays takes its successor's handler, since it may look the same and yet be about something else.
export function fill(node, ...children) {
  const draft = h('div', null, children), next = draft.childNodes;
  if (next.length !== node.childNodes.length || [...next].some((child, i) => !child.isEqualNode(node.childNodes[i]))) {
    node.replaceChildren(...next);
    return;
  }
  const successors = draft.querySelectorAll('button');
  node.querySelectorAll('button').forEach((kept, i) => { kept.onclick = successors[i].onclick; });
}

export const badge = (text, tone) => h('span', { class: `badge ${tone}` }, text);
export const button = (label, click, tone) => h('button', { type: 'button', class: tone, click }, label);
export const heading = (title, ...rest) => h('header', { class: 'bar' }, h('h1', null, title), rest);

export function tile(label, value, { href, bad, extra } = {}) {
  return h(href ? 'a' : 'div', { class: `card tile ${bad ? 'bad' : ''}`, href }, label, h('strong', null, value), extra);
}

export function facts(pairs) {
  return h('dl', null, pairs.filter(([, value]) => value != null && value !== '').map(([name, value]) => [h('dt', null, name), h('dd', null, value)]));
}
