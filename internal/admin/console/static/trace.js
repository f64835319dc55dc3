// Where a message has been, and where it is now.

import { isAdmin, reason, search } from './api.js';
import { field, paragraphs, show } from './dialog.js';
import { badge, button, fill, h, heading } from './dom.js';
import { causeText, count, time } from './format.js';
import { destinationHref, named } from './links.js';
import { messageView, preview } from './message.js';
import { apiMoment, keptMoment, momentHint, shownMoment } from './moment.js';
import { go, href, parameter } from './place.js';
import { Reading } from './reading.js';
import { replayButton } from './replay.js';

/** @import { Content } from './dom.js' */

const fewStories = 20;
const mostStories = 200;
const maxBodyBytes = 16 << 10;

/**
 * sentence tidies the dead letter's cause with which one of the broker's may end.
 * @param {string} text
 */
const sentence = text => text.replace(/java\.lang\.Throwable: .*(?=\.$)/s, causeText);

/** @type {(id: string, place: Api.StoryPlace) => Content} */
function placeNow(id, { state, destination, subscription, text }) {
  const selector = `JMSMessageID = '${id.replaceAll("'", "''")}'`;
  let to = destinationHref(destination, subscription ? { at: 'subscriptions' } : { selector, at: 'messages' });
  if (state === 'scheduled') to = href('jobs', { selector });
  return h('p', null, badge(state.replace('_', ' '), 'good', to), ' ', sentence(text));
}

/** @param {Api.Story} story */
function storyCard({ id, message, body_kept, events, now, truncated }) {
  const open = () => show(id, [paragraphs(!body_kept && 'History has not kept its body.'), messageView(message)], { wide: true });
  const hasLeft = events.filter(e => e.destination.startsWith('queue://') && !now.some(place => place.destination === e.destination));
  const pastQueues = isAdmin() && body_kept ? [...new Set(hasLeft.map(e => e.destination))] : [];
  const steps = events.map(e =>
    h(
      'li',
      null,
      h('time', null, time(e.time), `.${String(new Date(e.time).getMilliseconds()).padStart(3, '0')}`),
      h('span', null, sentence(e.text)),
    ),
  );
  return h(
    'section',
    { class: 'card explanation story' },
    h('div', { class: 'bar' }, h('h2', null, named(id, href('trace', { id }))), button('Show the message', open)),
    now.length > 0 ? now.map(place => placeNow(id, place)) : h('p', null, badge('gone', 'dim'), ' It has left the broker.'),
    body_kept && h('code', { class: 'clipped' }, preview(message).slice(0, 400)),
    h('ol', null, steps),
    truncated && h('p', { class: 'dim' }, 'It has been in more places than these.'),
    h(
      'div',
      { class: 'remedies' },
      pastQueues.map(queue => replayButton(`Replay from ${queue.slice('queue://'.length)}`, queue, id)),
    ),
  );
}

/** @param {Api.Trace} trace */
function results({ stories, truncated, notes }) {
  const found = stories.length > 0 ? `Found ${count(stories.length, 'message')}` : 'Found no message';
  const more = stories.length < mostStories ? button('Show more', () => go({ limit: mostStories })) : 'Narrow the search to see the others.';
  return [
    h('div', { class: 'dim' }, paragraphs(`${found} at ${time(Date.now())}.`, ...notes)),
    stories.map(storyCard),
    truncated && h('p', { class: 'card empty' }, 'More messages match. ', more),
  ];
}

const parameters = ['id', 'selector', 'destination', 'since', 'until', 'limit'];

function query() {
  const [id, selector, destination, since, until, limit] = parameters.map(parameter);
  const everything = id || selector ? '' : 'TRUE';
  return {
    id,
    selector: selector || everything,
    destination,
    since: apiMoment(since),
    until: apiMoment(until),
    limit: limit || fewStories,
    max_body: maxBodyBytes,
  };
}

/** @returns {import('./page.js').Page} */
export function tracePage() {
  /** @type {(name: string, label: string, placeholder: string) => HTMLElement} */
  const input = (name, label, placeholder) =>
    field(label, h('input', { name, placeholder, 'aria-label': label, spellcheck: 'false', autocomplete: 'off' }));
  const form = h(
    'form',
    { class: 'card padded grid' },
    input('id', 'Message id', 'ID:…'),
    input('selector', 'Or a selector', "Such as orderId = '4711'"),
    input('destination', 'Destination', 'Any, or such as orders.>'),
    input('since', 'Since', momentHint),
    input('until', 'Until', 'Now'),
    h('div', null, h('button', { class: 'primary' }, 'Trace')),
  );
  const found = h('div', { class: 'stack' });
  /** @param {unknown} error */
  const showError = error => fill(found, h('p', { class: 'error', role: 'alert' }, reason(error)));

  // A trace may read every queue, so it is repeated only when the operator asks.
  let asked = 0;
  const reading = new Reading(async signal => {
    const isBlank = !parameters.some(parameter);
    fill(
      found,
      h(
        'p',
        { class: 'dim' },
        isBlank ? 'A trace finds messages that wait, are in flight or are scheduled, and past ones where history is kept.' : 'Searching…',
      ),
    );
    try {
      const shown = isBlank ? null : results(await search('trace', query(), signal));
      if (shown && !signal.aborted) fill(found, shown);
    } catch (error) {
      if (!signal.aborted) showError(error);
    }
    return true;
  });
  let filled = '';
  function fillForm() {
    const question = JSON.stringify(parameters.map(parameter));
    if (question === filled) return;
    filled = question;
    for (const box of form.querySelectorAll('input'))
      box.value = box.name === 'since' || box.name === 'until' ? shownMoment(parameter(box.name)) : parameter(box.name);
  }
  function refresh() {
    fillForm();
    return reading.follow('', `${asked} ${filled}`);
  }
  fillForm(); // now, since the operator may type before the first refresh
  form.onsubmit = event => {
    event.preventDefault();
    const typed = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()]));
    try {
      go({ ...typed, since: keptMoment(typed.since), until: keptMoment(typed.until), limit: fewStories });
      asked++;
      refresh();
    } catch (error) {
      showError(error);
    }
  };
  return { nodes: [heading('Trace'), form, found], refresh };
}
