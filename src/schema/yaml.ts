import { parseDocument, visit } from 'yaml';
import { messageOf, UsageError } from '../core/errors.ts';

export const MAX_INPUT_BYTES = 256 * 1024;
const MAX_DEPTH = 32;

/** Reads one YAML (or JSON) document that a user wrote. `origin` names it in messages. */
export function parseYaml(source: string, origin: string): unknown {
  if (Buffer.byteLength(source) >= MAX_INPUT_BYTES - 2)
    throw new UsageError(`${origin}: is larger than ${MAX_INPUT_BYTES / 1024} KiB`);
  if (source.includes('\0')) throw new UsageError(`${origin}: is not UTF-8 text; save it as UTF-8`);
  // YAML counts a lone CR as a line break, and the parser does not.
  const lines = source.split(/\r\n?|\n/);
  const pasted = lines.findIndex((line) => /^([^#"']*:|[ -]*)\u00a0(?!\s*(#|$))/.test(line));
  if (pasted >= 0)
    throw new UsageError(`${origin}: line ${pasted + 1} holds a no-break space; replace it with a plain one`);
  try {
    const document = parseDocument(lines.join('\n'), { merge: true, logLevel: 'error' });
    const [error] = document.errors;
    if (error?.code === 'MULTIPLE_DOCS') throw new Error('holds several YAML documents; keep one');
    // The rest of the message quotes the file, where somebody may have put a credential.
    if (error) throw new Error(`is not valid YAML: ${error.message.replace(/:?\n[^]*/, '')}`);
    visit(document, {
      // 1.10 and 007 are names as often as numbers. Settings that take a number also read it from text.
      Scalar: (_key, node) => {
        if (typeof node.value === 'number' && String(node.value) !== node.source) node.value = node.source;
      },
      Collection: (_key, _node, path) => {
        if (path.length > 2 * MAX_DEPTH) throw new Error(`is nested more than ${MAX_DEPTH} levels deep`);
      },
    });
    return document.toJS();
  } catch (error) {
    throw new UsageError(`${origin}: ${messageOf(error)}`);
  }
}
