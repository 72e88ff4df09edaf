// Writes the config that `poolsync init` prints, with its comments.
import { Document, isCollection } from 'yaml';
import type { TargetType } from '../../targets/contract.ts';
import type { FoundPool } from '../../targets/discovery.ts';

export interface Draft {
  readonly type: Pick<TargetType, 'title' | 'discovery'>;
  readonly target: { readonly type: string } & Readonly<Record<string, unknown>>;
  readonly pools: readonly DraftPool[];
  /** What to do or know before the config is used. */
  readonly remarks: readonly string[];
}

interface DraftPool extends FoundPool {
  readonly reservations: readonly { readonly service: string; readonly addresses: readonly string[] }[];
}

const WIDTH = 100;
const REMEMBER = '24h';

/** With `values`, as the chart's values. */
export function writeDraft(draft: Draft, { values = false }: { readonly values?: boolean }): string {
  const { type, target, pools, remarks } = draft;
  const intro =
    pools.length > 0
      ? `Takes over the pools of ${type.title} as they are, and moves no Service. From then on, edit them here, and stop applying their manifests.`
      : `${type.title} has no pool to take over. Fill in \`ranges\` to start one.`;
  const body = [
    setting('target', target),
    '',
    ...(pools.length > 0 ? [...HOW_TO_GROW, '', 'pools:', ...pools.flatMap(poolLines).map(indented)] : starter(draft)),
  ];
  const header = [intro, ...remarks].flatMap((text, index) => [...(index > 0 ? ['#'] : []), ...comment(text)]);
  return `${[...header, ...(values ? ['config:', ...body.map(indented)] : body)].join('\n')}\n`;
}

const HOW_TO_GROW = [
  '# To let a pool grow beyond its addresses, add a provider here, and `provider: home` to the pool.',
  '# providers:',
  '#   home: { type: static, ranges: [FIRST-LAST] } # or NetBox, a host, or a plug-in',
];

function starter({ type }: Draft): string[] {
  return [
    'providers:',
    '  lan:',
    '    type: static # or NetBox, a host, or a plug-in',
    '    ranges: [] # FIRST-LAST or CIDRs of your network that nothing else uses, not even DHCP',
    '',
    'pools:',
    `  - name: ${type.discovery.firstPool}`,
    '    provider: lan',
    `    remember: ${REMEMBER} # a deleted Service gets its address back if it returns this soon`,
  ];
}

function poolLines({ name, settings, comments = {}, reservations }: DraftPool, index: number): string[] {
  const remember = index === 0 ? 'a deleted Service gets its address back if it returns this soon' : undefined;
  const lines = [
    'takeOver: true',
    ...Object.entries(settings).flatMap(([key, value]) =>
      value === undefined ? [] : setting(key, value, comments[key]),
    ),
    setting('remember', REMEMBER, remember),
    ...(reservations.length > 0 ? ['reservations:'] : []),
    ...reservations.map(({ service, addresses }) => {
      // There may be thousands. A Service's name and an IPv4 address never need quotes.
      const isPlain = addresses.length === 1 && !addresses[0]?.includes(':');
      return `  - { service: ${service}, address: ${isPlain ? addresses.join() : inOneLine(addresses)} }`;
    }),
  ];
  return [`- ${setting('name', name)}`, ...lines.map(indented)];
}

function setting(key: string, value: unknown, remark?: string): string {
  return `${key}: ${inOneLine(value)}${remark === undefined ? '' : ` # ${remark}`}`;
}

/** Helm reads YAML 1.1, where a namespace `no` would be false. */
function inOneLine(value: unknown): string {
  const document = new Document(value, { compat: 'yaml-1.1', aliasDuplicateObjects: false, flow: true });
  const text = document.toString({ lineWidth: 0, blockQuote: false, doubleQuotedAsJSON: true }).trimEnd();
  return isCollection(document.contents) ? text.replace(/^\[ (.*) \]$/, '[$1]') : text;
}

function comment(text: string): string[] {
  const lines = text.replace(/\s+/g, ' ').match(new RegExp(`\\S.{0,${WIDTH - 3}}(?= |$)|\\S+`, 'g')) ?? [];
  return lines.map((line) => `# ${line}`);
}

function indented(line: string): string {
  return line === '' ? '' : `  ${line}`;
}
