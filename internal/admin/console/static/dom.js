// Building blocks. Strings become text nodes, so nothing from the broker is ever markup.

export function h(tag, attributes, ...children) {
  const node = ['svg', 'path'].includes(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === 'function') node.addEventListener(name, value);
    else if (value != null && value !== false) node.setAttribute(name, value === true ? '' : value);
  }
  node.append(...present(children));
  return node;
}

const present = children => children.flat(Infinity).filter(child => child != null && child !== false && child !== '');

// fill replaces a node's children only if they differ, which keeps focus and selection through a refresh.
export function fill(node, ...children) {
  const next = h('div', null, children).childNodes;
  if (next.length !== node.childNodes.length || [...next].some((child, i) => !child.isEqualNode(node.childNodes[i]))) {
    node.replaceChildren(...next);
  }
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

// ask shows a dialog, and resolves to its fields, or to null if it is dismissed. Without a verb it only shows.
export function ask(title, content, verb) {
  const form = h('form', { method: 'dialog' }, h('h2', null, title), content);
  const dialog = h('dialog', { 'aria-label': title }, form);
  const hasFields = form.querySelector('input, textarea') !== null;
  form.append(h('div', { class: 'bar' }, h('span'),
    h('button', { type: 'button', autofocus: !hasFields, click: () => dialog.close() }, verb ? 'Cancel' : 'Close'),
    verb && h('button', { class: 'primary', value: 'yes' }, verb)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise(resolve => dialog.addEventListener('close', () => {
    resolve(dialog.returnValue === 'yes' ? Object.fromEntries(new FormData(form)) : null);
    dialog.remove();
  }));
}

let toastTimer;

export function toast(text) {
  const node = document.getElementById('toast');
  node.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => { node.textContent = ''; }, 8000);
}
