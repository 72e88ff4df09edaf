// CSV that is safe to open in a spreadsheet.

type Cell = string | number | null;

/** What a spreadsheet would run as a formula, or turn into a number or a date, such as the namespace `007`. */
const NOT_TAKEN_AS_TEXT = /^\s*[=+\-@]|^[\t\r\n]|^\d[\d-]*$|^\d+e-?\d+$/i;

export function csv(rows: readonly (readonly Cell[])[]): string {
  return rows.map((cells) => `${cells.map(formatCell).join(',')}\n`).join('');
}

function formatCell(cell: Cell): string {
  if (typeof cell !== 'string') return String(cell ?? '');
  const text = NOT_TAKEN_AS_TEXT.test(cell) ? `'${cell}` : cell;
  // Where the comma is the decimal sign, spreadsheets split at semicolons.
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
