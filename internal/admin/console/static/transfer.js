// Export to a file of JSON Lines, and import from one.

import { change, download, get, path, Refusal, reason } from './api.js';
import { actionButton, ask, choice, field, menu, paragraphs } from './dialog.js';
import { fill, h } from './dom.js';
import { lines } from './files.js';
import { count, number, time } from './format.js';
import { checkTarget } from './orders.js';

// A part of an import ends at either of these.
const partMessages = 1000;
const partLength = 1 << 20;
const maxListedTargets = 100;

/**
 * exportButton saves the messages under a route that a selector matches, and consumes none.
 * @type {(route: string, selector: () => string) => HTMLElement}
 */
export const exportButton = (route, selector) =>
  actionButton('Export', async () => {
    await download(`${route}/export`, { selector: selector() }, `${decodeURIComponent(route).replace(/[^\w.-]+/g, '-')}.jsonl`);
    return undefined;
  });

/**
 * importButton puts a file's messages in a queue, or else each in its own destination.
 * @param {string} [queue]
 */
export const importButton = queue =>
  actionButton('Import', async () => {
    const picker = h('input', { type: 'file', required: true });
    const mode = menu('mode', {
      add: 'Add them to a queue',
      retry: 'They are edited: send them back to where they failed, in place of their originals',
      stay: 'They are edited: put them at the end of this queue, in place of their originals',
    });
    const target = h(
      'div',
      { class: 'fields' },
      field('To queue', h('input', { name: 'to', value: queue, placeholder: 'Leave it empty for the destination that each message names' })),
      choice('Create it if it does not exist', { name: 'create' }),
    );
    mode.onchange = () => {
      target.hidden = mode.value !== 'add';
    };
    const content = [field('A file that an export has written', picker), queue && field('What to do with its messages', mode), target];
    const checked = await ask('Import messages', content, 'Continue', async ({ to, create }) => {
      const name = target.hidden ? '' : to.trim();
      if (name && !create) await checkTarget(name);
      return check(/** @type {FileList} */ (picker.files)[0], name);
    });
    if (!checked) return undefined;
    return queue && mode.value !== 'add' ? confirmResend(checked, queue, mode.value === 'retry') : confirmImport(checked);
  });

/** @typedef {Awaited<ReturnType<typeof check>>} CheckedFile */

/**
 * check reads the whole file before any of it is sent.
 * @param {File} file
 * @param {string} to
 */
async function check(file, to) {
  /** @type {Map<string, number>} */
  const targets = new Map();
  let [total, placed, lineNumber, firstID, key] = [0, 0, 0, '', ''];
  for await (const line of lines(file)) {
    lineNumber++;
    if (!line.trim()) continue;
    const m = parse(line, lineNumber);
    const target = targetOf(m, to);
    if (!target) throw new Error(`Line ${lineNumber} names no destination. Give a queue for all the messages.`);
    const listed = targets.has(target) || targets.size < maxListedTargets ? target : 'others';
    targets.set(listed, (targets.get(listed) ?? 0) + 1);
    if (total === 0) [firstID, key] = [m.id ?? '', keyOf(to, line)];
    total++;
    placed += Number(Boolean(m.id && m.position));
  }
  if (total === 0) throw new Error(`${file.name} has no messages.`);
  return { file, to, targets, total, placed, firstID, key };
}

/** @type {(line: string, lineNumber: number) => Partial<Api.WholeMessage>} */
function parse(line, lineNumber) {
  try {
    if (line.trimStart()[0] !== '{') throw new Error('it does not begin with {');
    return JSON.parse(line);
  } catch (error) {
    throw new Error(`Line ${lineNumber} is no message of an export: ${reason(error)}. Nothing was imported.`);
  }
}

/** @type {(m: Partial<Api.WholeMessage>, to: string) => string | undefined} */
function targetOf({ destination, subscription, job }, to) {
  if (subscription && !to) return `the subscription ${subscription.name} of client ${subscription.client_id}`;
  const name = to || destination;
  return name && job ? `${name}, when they are due` : name;
}

/**
 * keyOf names the import of any file that begins so, such as the same one after a later line was mended.
 * It is FNV-1a. The broker compares the messages themselves, so a collision can only make it refuse.
 * @type {(to: string, firstLine: string) => string}
 */
function keyOf(to, firstLine) {
  const text = `${to} ${firstLine.trim()}`;
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return `console-${(hash >>> 0).toString(16).padStart(8, '0')}`;
}

/**
 * earlierImports returns those that a text is part of, the latest first.
 * @param {string} search
 */
async function earlierImports(search) {
  /** @type {Api.FileImports} */
  const { items } = await get('imports', { search, sort: '-time', limit: 10_000 });
  return items;
}

/** @param {CheckedFile} checked */
async function confirmImport(checked) {
  const { file, targets, total, firstID, key } = checked;
  const [own] = await earlierImports(key);
  const unfinished = own && !own.finished && own.messages <= total ? own : undefined;
  const like = unfinished ? undefined : (own ?? (firstID ? await earlierImports(firstID) : []).find(each => each.first_id === firstID));
  const newKey = own ? `${key}-${Date.now()}` : key;
  const progress = h('p', { class: 'dim', role: 'status' });
  const content = [
    h(
      'ul',
      { class: 'long' },
      [...targets].map(([target, n]) => h('li', null, `${number(n)} to ${target}`)),
    ),
    paragraphs(
      'They keep their ids. A queue or subscription that does not exist is created.',
      unfinished && `An earlier try imported the first ${count(unfinished.messages, 'message')}, which will not be repeated.`,
      like && `${like.file} began with the same message, and ${count(like.messages, 'message')} of it came in at ${time(like.time)}.`,
    ),
    like && choice('Import this file all the same, even if that repeats messages', { name: 'again', required: true }),
    unfinished && choice('Start again at the first message, even though that repeats some', { name: 'again' }),
    progress,
  ];
  const title = `Import ${count(total - (unfinished?.messages ?? 0), 'message')} from ${file.name}?`;
  /** @param {number} sent */
  const report = sent => fill(progress, `The broker has ${number(sent)} of ${number(total)}.`);
  return ask(title, content, 'Import', ({ again }) => upload(checked, unfinished && !again ? unfinished.key : newKey, report));
}

/**
 * upload goes on from where the import under this key has come to. It offers that one's last
 * part again, which the broker does not take twice, but refuses if the file is another.
 * @type {(checked: CheckedFile, key: string, report: (sent: number) => void) => Promise<string>}
 */
async function upload({ file, to, total }, key, report) {
  const before = (await earlierImports(key)).find(each => each.key === key);
  let [sent, taken, expired] = [before?.part_first ?? 0, 0, 0];
  for await (const { text, line, messages } of parts(file, sent, before?.messages ?? 0)) {
    const query = { to, file: file.name, first: sent, line, more: sent + messages < total };
    /** @type {Api.PartOutcome} */
    const outcome = await change('POST', path`imports/${key}`, text, query).catch(error => {
      throw new Error(
        `${reason(error)}\nThe import stopped after ${count(Math.max(sent, before?.messages ?? 0), 'message')}. If you import this file again, none is repeated.`,
      );
    });
    sent += messages;
    taken += outcome.taken;
    expired += outcome.expired;
    report(sent);
  }
  return `Imported ${count(taken, 'message')}.${expired > 0 ? ` ${number(expired)} had expired, and no consumer will get those.` : ''}`;
}

/**
 * parts keeps the blank lines, so that the broker numbers the others as the file does.
 * @param {File} file
 * @param {number} skipped is how many messages to leave out at the start.
 * @param {number} firstEnd is the message that the first part must reach.
 */
async function* parts(file, skipped, firstEnd) {
  let part = { text: '', line: 1, messages: 0 };
  let [lineNumber, seen] = [0, 0];
  for await (const line of lines(file)) {
    lineNumber++;
    const isMessage = line.trim() !== '';
    seen += Number(isMessage);
    const isFull = part.messages >= partMessages || (part.messages > 0 && part.text.length + line.length > partLength);
    if (isFull && isMessage && seen > firstEnd) {
      yield part;
      part = { text: '', line: lineNumber, messages: 0 };
    }
    if (seen <= skipped) {
      part.line = lineNumber + 1;
      continue;
    }
    part.text += `${line}\n`;
    part.messages += Number(isMessage);
  }
  if (part.messages > 0) yield part;
}

/** @type {(checked: CheckedFile, queue: string, retry: boolean) => Promise<string | undefined>} */
function confirmResend({ file, total, placed }, queue, retry) {
  // With the id alone, a second try could replace a message again after it had failed again.
  if (placed < total) throw new Error('each line needs the "id" and the "position" that the export gave it.');
  const content = paragraphs(
    `Each takes the place of the message in ${queue} that it was exported from, which is not kept.`,
    `It goes ${retry ? 'back to where it failed' : 'to the end of the queue'}, unless its destination has been edited.`,
  );
  return ask(`Resend ${count(total, 'edited message')} from ${file.name}?`, content, 'Resend', async () => {
    let [lineNumber, resent] = [0, 0];
    for await (const line of lines(file)) {
      lineNumber++;
      if (!line.trim()) continue;
      try {
        await change('POST', path`queues/${queue}/replace`, `{"retry": ${retry}, "message": ${line}}`);
        resent++;
      } catch (error) {
        const hasGone = error instanceof Refusal && error.status === 404; // as after an earlier try
        if (!hasGone) throw new Error(`Line ${lineNumber}: ${reason(error)}\nIt stopped there, after ${count(resent, 'message')}.`);
      }
    }
    if (resent === 0) throw new Error(`None of these messages is in ${queue}.`);
    return `Resent ${count(resent, 'edited message')}.${resent < total ? ` The other ${number(total - resent)} had left the queue.` : ''}`;
  });
}
