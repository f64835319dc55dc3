// Buttons that change something, the questions that they ask, and what they report.

import { button, fill, h } from './dom.js';

let toastTimer;

// toast reports an outcome for a while. A failure stays until it is dismissed.
function toast(text, { failed = false, lasting = failed } = {}) {
  const node = document.getElementById('toast');
  node.className = failed ? 'failed' : '';
  fill(node, failed ? [`Failed: ${text}`, button('Dismiss', () => toast())] : text);
  clearTimeout(toastTimer);
  if (!lasting) toastTimer = setTimeout(toast, 8000);
}

const busy = new WeakSet();

// actionButton runs act once for each gesture, and reports the text that it resolves to, or its failure.
// The second click of a double click is ignored even if it lands on a button that has taken the first one's place.
export function actionButton(label, act, tone) {
  return button(label, async ({ detail, currentTarget: clicked }) => {
    if (detail > 1 || busy.has(clicked)) return;
    busy.add(clicked);
    toast('Working…', { lasting: true });
    try {
      toast(await act());
    } catch (error) {
      toast(error.message, { failed: true });
    }
    busy.delete(clicked);
  }, tone);
}

// show opens a dialog with a button that closes it, and perhaps another.
export function show(title, content, other) {
  const form = h('form', null, h('h2', null, title), content);
  const dialog = h('dialog', { 'aria-label': title, close: () => dialog.remove() }, form);
  const close = button(other ? 'Cancel' : 'Close', event => event.detail > 1 || dialog.close());
  close.autofocus = !form.querySelector('input, textarea');
  form.append(h('div', { class: 'bar' }, h('span'), close, other));
  document.body.append(dialog);
  dialog.showModal();
  return { dialog, form, close };
}

// ask calls act with a dialog's fields if the answer is yes, and resolves to its result. After a
// failure the dialog stays, with the reason and with all that was typed.
export function ask(title, content, verb, act) {
  toast();
  const problem = h('p', { class: 'error', role: 'alert' });
  const yes = h('button', { class: 'primary', click: event => event.detail > 1 && event.preventDefault() }, verb);
  const { dialog, form, close } = show(title, [content, problem], yes);
  const setWorking = working => {
    yes.disabled = working;
    fill(yes, working ? 'Working…' : verb);
    fill(close, working ? 'Close' : 'Cancel'); // closing does not stop the work
  };
  return new Promise((resolve, reject) => {
    dialog.addEventListener('close', () => yes.disabled ? toast('Working…', { lasting: true }) : resolve());
    form.addEventListener('submit', async event => {
      event.preventDefault();
      if (yes.disabled) return;
      setWorking(true);
      fill(problem);
      try {
        resolve(await act(Object.fromEntries(new FormData(form))));
        dialog.close();
      } catch (error) {
        if (!dialog.open) reject(error);
        fill(problem, error.message);
      }
      setWorking(false);
    });
  });
}

export const paragraphs = (...texts) => texts.filter(Boolean).map(text => h('p', null, text));
