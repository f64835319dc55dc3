// The operator's own files.

/**
 * encodingOf is UTF-8, unless the file begins with the mark of UTF-16, as PowerShell's do.
 * @param {Blob} file
 */
async function encodingOf(file) {
  const [first, second] = new Uint8Array(await file.slice(0, 2).arrayBuffer());
  if (first === 0xff && second === 0xfe) return 'utf-16le';
  return first === 0xfe && second === 0xff ? 'utf-16be' : 'utf-8';
}

/** @param {File} file */
async function* pieces(file) {
  const decoder = new TextDecoder(await encodingOf(file), { fatal: true });
  const reader = file.stream().getReader();
  for (let done = false; !done; ) {
    const read = await reader.read();
    done = read.done;
    let piece;
    try {
      piece = decoder.decode(read.value, { stream: !done });
    } catch {
      throw new Error(`${file.name} is not text in UTF-8.`);
    }
    yield piece;
  }
}

/** @param {File} file */
export async function readText(file) {
  let text = '';
  for await (const piece of pieces(file)) text += piece;
  return text;
}

/**
 * lines holds only one line at a time, so the file may have any size.
 * @param {File} file
 */
export async function* lines(file) {
  let begun = '';
  for await (const piece of pieces(file)) {
    const [first, ...others] = piece.split('\n');
    begun += first;
    for (const next of others) {
      yield begun;
      begun = next;
    }
  }
  yield begun;
}
