// Tables for people, JSON for programs. Colour only on a terminal.
import { stripVTControlCharacters, styleText } from 'node:util';
import type { ReportOptions } from './options.ts';

export function paint(style: Parameters<typeof styleText>[0], text: string): string {
  return process.stdout.isTTY && process.stdout.hasColors() ? styleText(style, text) : text;
}

/** Aligns the cells in columns. The last column is not padded, so it may hold long text. */
export function table(header: readonly string[], rows: readonly (readonly string[])[]): string {
  const widthOf = (cell = ''): number => stripVTControlCharacters(cell).length;
  const widths = header.map((title, column) =>
    rows.reduce((most, row) => Math.max(most, widthOf(row[column])), title.length),
  );
  const line = (cells: readonly string[]): string =>
    cells
      .map((cell, column) => cell + ' '.repeat(column < cells.length - 1 ? (widths[column] ?? 0) - widthOf(cell) : 0))
      .join('  ')
      .trimEnd();
  return [paint('dim', line(header)), ...rows.map(line)].join('\n');
}

/** A table's cell for a cost. */
export function money(cost: number | null): string {
  return cost?.toFixed(2) ?? '-';
}

/** Prints the report as JSON, or else as its `sections` of text, leaving out the empty ones. */
export function print<Report>(
  { output }: Pick<ReportOptions, 'output'>,
  report: Report,
  sections: (report: Report) => string[],
): void {
  const text = output === 'json' ? JSON.stringify(report, undefined, 2) : sections(report).filter(Boolean).join('\n\n');
  process.stdout.write(`${text}\n`);
}

/** Writes to standard error, so that the report on standard output stays fit for a pipe. */
export function remark(text: string): void {
  process.stderr.write(`${text.replace(/^/gm, 'poolsync: ')}\n`);
}
