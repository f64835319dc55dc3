// Buttons that change something, the questions that they ask, and what they report.

import { reason } from './api.js';
import { button, element, fill, h } from './dom.js';
import { count } from './format.js';

/** @import { Attributes, Content } from './dom.js' */

let toastTimer = 0;

// toast reports an outcome for a while. A failure stays until it is dismissed.
/** @type {(text?: string, options?: { failed?: boolean, lasting?: boolean }) => void} */
function toast(text, { failed = false, lasting = failed } = {}) {
  const node = element('#toast');
  node.className = failed ? 'failed' : '';
  fill(node, failed ? [`Failed: ${text}`, button('Dismiss', () => toast())] : (text ?? ''));
  clearTimeout(toastTimer);
  if (!lasting) toastTimer = setTimeout(toast, 8000);
}

const busy = new WeakSet();

// actionButton runs act once for each gesture, and reports the text that it resolves to, or its failure.
// The second click of a double click is ignored even if it lands on a button that has taken the first one's place.
/** @type {(label: string, act: () => Promise<string | undefined>, tone?: string) => HTMLButtonElement} */
export function actionButton(label, act, tone) {
  return button(
    label,
    async ({ detail, currentTarget: clicked }) => {
      if (detail > 1 || !clicked || busy.has(clicked)) return;
      busy.add(clicked);
      toast('Working…', { lasting: true });
      try {
        toast(await act());
      } catch (error) {
        toast(reason(error), { failed: true });
      }
      busy.delete(clicked);
    },
    tone,
  );
}

// show opens a dialog with a button that closes it, and perhaps another.
/**
 * @param {string} title
 * @param {Content} content
 * @param {{ other?: Content, wide?: boolean }} [options]
 */
export function show(title, content, { other, wide } = {}) {
  const form = h('form', null, h('h2', null, title), content);
  /** @type {HTMLDialogElement} */
  const dialog = h('dialog', { 'aria-label': title, class: wide && 'wide', close: () => dialog.remove() }, form);
  const close = button(other ? 'Cancel' : 'Close', event => event.detail > 1 || dialog.close());
  close.autofocus = !form.querySelector(':is(input, textarea):not(details *)');
  form.append(h('div', { class: 'bar answers' }, h('span'), close, other));
  document.body.append(dialog);
  dialog.showModal();
  return { dialog, form, close };
}

// ask calls act with a dialog's fields if the answer is yes, and resolves to its result. After a
// failure the dialog stays, with the reason and with all that was typed.
/** @type {<T>(title: string, content: Content, verb: string, act: (fields: Record<string, string>) => Promise<T>, options?: { wide: boolean }) => Promise<T | undefined>} */
export function ask(title, content, verb, act, options) {
  toast();
  const problem = h('p', { class: 'error', role: 'alert' });
  const yes = h('button', { class: 'primary', click: event => event.detail > 1 && event.preventDefault() }, verb);
  const { dialog, form, close } = show(title, [content, problem], { other: yes, ...options });
  /** @param {boolean} working */
  const setWorking = working => {
    yes.disabled = working;
    fill(yes, working ? 'Working…' : verb);
    fill(close, working ? 'Close' : 'Cancel'); // closing does not stop the work
  };
  return new Promise((resolve, reject) => {
    dialog.addEventListener('close', () => (yes.disabled ? toast('Working…', { lasting: true }) : resolve(undefined)));
    form.addEventListener('submit', async event => {
      event.preventDefault();
      if (yes.disabled) return;
      setWorking(true);
      fill(problem);
      try {
        resolve(await act(/** @type {Record<string, string>} */ (Object.fromEntries(new FormData(form)))));
        dialog.close();
      } catch (error) {
        if (!dialog.open) reject(error);
        fill(problem, reason(error));
        problem.scrollIntoView({ block: 'center' });
      }
      setWorking(false);
    });
  });
}

/**
 * growthCheck returns a check that fails if more messages would be deleted than a question has said.
 * It fails only once, or nothing with a busy producer could ever be deleted.
 * @type {(said: number) => (now: number) => void}
 */
export function growthCheck(said) {
  let hasWarned = false;
  return now => {
    if (now <= said || hasWarned) return;
    hasWarned = true;
    throw new Error(`It now holds ${count(now, 'message')}, so nothing was deleted. Choose Delete again to delete it with all that it holds.`);
  };
}

/** @param {Content[]} texts */
export const paragraphs = (...texts) => texts.filter(Boolean).map(text => h('p', null, text));

/** @type {(label: string, control: Content) => HTMLElement} */
export const field = (label, control) => h('label', null, label, control);

/** @type {(label: string, attributes: Attributes) => HTMLElement} */
export const choice = (label, attributes) => h('label', { class: 'choice' }, h('input', { type: 'checkbox', ...attributes }), label);

/**
 * menu offers values by their labels.
 * @type {(name: string | null, labels: Record<string, string>, chosen?: string) => HTMLSelectElement}
 */
export const menu = (name, labels, chosen) =>
  h(
    'select',
    { name },
    Object.entries(labels).map(([value, label]) => h('option', { value, selected: value === chosen }, label)),
  );
