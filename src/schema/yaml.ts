// YAML (or JSON) that a user wrote: its documents, and the line on which each value stands.
import {
  CST,
  type Document,
  isAlias,
  isCollection,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type Pair,
  parseAllDocuments,
  Scalar,
  visit,
  type YAMLMap,
} from 'yaml';
import { messageOf, UsageError } from '../core/errors.ts';
import { InvalidInput, type KeyPath } from './validate.ts';

export const MAX_INPUT_BYTES = 256 * 1024;
const MAX_DEPTH = 32;
const MAX_KEYS = 1000;
/** Keys, values and punctuation. A real config of MAX_INPUT_BYTES has fewer, and the parser's time goes by them. */
const MAX_TOKENS = 55_000;
const TOO_DEEP = `is nested more than ${MAX_DEPTH} levels deep`;

export interface YamlDocument {
  readonly value: unknown;
  /** The line of the key or item at `path` or, if that is missing, of the nearest one around it. */
  lineOf(path: KeyPath): number;
  /** Reads the text at `path` as YAML of its own. Lines stay those of the outer file. */
  embedded(path: KeyPath): YamlDocument[];
}

/** The one document of `source`. `origin` names it in messages. Throws a UsageError. */
export function parseYaml(source: string, origin: string): unknown {
  return onlyDocument(parseDocuments(source, origin), origin)?.value;
}

export function onlyDocument(documents: readonly YamlDocument[], origin: string): YamlDocument | undefined {
  const [first, second] = documents;
  if (!second) return first;
  throw new UsageError(`${origin}: holds several YAML documents; keep one (line ${second.lineOf([])})`);
}

/** Leaves out empty documents, such as the one after a closing `---`. Throws a UsageError. */
export function parseDocuments(source: string, origin: string, outerLine = (line: number) => line): YamlDocument[] {
  try {
    const text = plainText(source, outerLine);
    refuseFloods(text, outerLine);
    const lineCounter = new LineCounter();
    const lineAt = (offset: number): number => outerLine(lineCounter.linePos(offset).line);
    // A pretty error quotes the file, where somebody may have put a credential. The check of keys takes quadratic time.
    const options = { merge: true, logLevel: 'error', prettyErrors: false, uniqueKeys: false, lineCounter } as const;
    const documents = parseAllDocuments(text, options).map((each) => new ParsedDocument(each, origin, lineAt));
    // One slip often confuses the parser several times on its line.
    const faults = new Map(documents.flatMap((each) => each.faults()).reverse());
    if (faults.size === 0) return documents.filter(({ value }) => value !== null);
    const problems = [...faults].map(([line, what]) => ({
      path: [],
      message: `is not valid YAML: ${what} at line ${line}`,
    }));
    throw new InvalidInput(origin, problems.reverse());
  } catch (error) {
    throw error instanceof UsageError ? error : new UsageError(`${origin}: ${messageOf(error)}`);
  }
}

function plainText(source: string, outerLine: (line: number) => number): string {
  if (Buffer.byteLength(source) >= MAX_INPUT_BYTES - 2) throw new Error(`is larger than ${MAX_INPUT_BYTES / 1024} KiB`);
  if (source.includes('\0')) throw new Error('is not UTF-8 text; save it as UTF-8');
  // YAML counts a lone CR as a line break, and the parser does not.
  const lines = source.split(/\r\n?|\n/);
  const pasted = lines.findIndex((line) => /^([^#"']*:|[ -]*)\u00a0(?!\s*(#|$))/.test(line));
  if (pasted >= 0) throw new Error(`line ${outerLine(pasted + 1)} holds a no-break space; replace it with a plain one`);
  const fence = lines.findIndex((line) => line.startsWith('```'));
  if (fence >= 0) throw new Error(`line ${outerLine(fence + 1)} is a Markdown code fence; remove it`);
  return lines.join('\n');
}

/** The lexer is cheap, so it turns away what would keep the parser busy for seconds. */
function refuseFloods(text: string, outerLine: (line: number) => number): void {
  let [tokens, depth, line] = [0, 0, 1];
  for (const token of new Lexer().lex(text)) {
    const type = CST.tokenType(token);
    if (type === 'flow-seq-start' || type === 'flow-map-start') depth++;
    if (type === 'flow-seq-end' || type === 'flow-map-end') depth--;
    if (depth > MAX_DEPTH) throw new Error(`${TOO_DEEP} (line ${outerLine(line)})`);
    if (depth < -MAX_DEPTH) throw new Error(`is not valid YAML: too many closing brackets at line ${outerLine(line)}`);
    if (type !== 'space' && type !== 'newline' && type !== 'scalar' && ++tokens > MAX_TOKENS)
      throw new Error(`has more than ${MAX_TOKENS.toLocaleString('en-US')} keys, values and punctuation marks`);
    if (token.includes('\n')) line += token.split('\n').length - 1;
  }
}

class ParsedDocument implements YamlDocument {
  readonly #document: Document.Parsed;
  readonly #origin: string;
  readonly #lineAt: (offset: number) => number;
  readonly #pairs = new Map<YAMLMap, Map<string, Pair>>();
  readonly #repeatedKeys: Scalar[] = [];
  readonly value: unknown;

  constructor(document: Document.Parsed, origin: string, lineAt: (offset: number) => number) {
    this.#document = document;
    this.#origin = origin;
    this.#lineAt = lineAt;
    if (document.errors.length > 0) return;
    visit(document, {
      // 1.10 and 007 are names as often as numbers. Settings that take a number also read it from text.
      Scalar: (_key, node) => {
        if (typeof node.value === 'number' && String(node.value) !== node.source) node.value = node.source;
      },
      Collection: (_key, node, path) => {
        if (path.filter(isCollection).length >= MAX_DEPTH) throw new Error(`${TOO_DEEP} (line ${this.#line(node)})`);
        if (isMap(node)) this.#index(node);
      },
    });
    this.value = document.toJS();
  }

  faults(): [line: number, what: string][] {
    // Tabs throw the parser off for the lines that follow, and are then the only cause.
    const { errors } = this.#document;
    const tabs = errors.filter(({ code }) => code === 'TAB_AS_INDENT');
    return [
      ...(tabs.length > 0 ? tabs : errors).map(({ pos, message }): [number, string] => [this.#lineAt(pos[0]), message]),
      ...this.#repeatedKeys.map((key): [number, string] => [this.#line(key), 'Map keys must be unique']),
    ];
  }

  lineOf(path: KeyPath): number {
    return this.#line(this.#find(path).start);
  }

  embedded(path: KeyPath): YamlDocument[] {
    const { node } = this.#find(path);
    const header = this.#line(node);
    // Only `|` keeps the text line for line.
    const isLiteral = isScalar(node) && node.type === Scalar.BLOCK_LITERAL;
    const text = isScalar(node) && typeof node.value === 'string' ? node.value : '';
    return parseDocuments(text, this.#origin, (line) => (isLiteral ? header + line : header));
  }

  #index(map: YAMLMap): void {
    if (map.items.length > MAX_KEYS)
      throw new Error(`has a mapping of more than ${MAX_KEYS.toLocaleString('en-US')} keys (line ${this.#line(map)})`);
    const pairs = new Map<string, Pair>();
    for (const pair of map.items) {
      // The value of a merge key, `<<`, is a symbol, and it may be repeated.
      if (!isScalar(pair.key) || typeof pair.key.value === 'symbol') continue;
      const name = pair.key.source ?? '';
      if (pairs.has(name)) this.#repeatedKeys.push(pair.key);
      pairs.set(name, pair);
    }
    this.#pairs.set(map, pairs);
  }

  /** Follows `path` as far as it goes. `start` is where that entry begins: at its key, if it has one. */
  #find(path: KeyPath): { node: unknown; start: unknown } {
    let node: unknown = this.#document.contents;
    let start = node;
    for (const step of path) {
      if (isAlias(node)) node = node.resolve(this.#document);
      const pair = isMap(node) ? this.#pairs.get(node)?.get(String(step)) : undefined;
      const item = isSeq(node) ? node.items[Number(step)] : undefined;
      if (!pair && !item) break;
      [node, start] = pair ? [pair.value, pair.key] : [item, item];
    }
    return { node, start };
  }

  #line(node: unknown): number {
    return this.#lineAt((isNode(node) ? node.range?.[0] : undefined) ?? 0);
  }
}
