import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PACKAGE_ROOT } from '../package.ts';

/** Text that is known to be markup. Only `html` makes it. */
export interface Html {
  readonly [MARKUP]: string;
}

type Content = Html | string | number | undefined | false | readonly Content[];

export interface Page {
  title: string;
  body: Html;
  /** Scripts read it with `JSON.parse(document.getElementById('data').textContent)`. */
  data?: unknown;
  /** Our own CSS and JavaScript, never a user's text. */
  styles?: string[];
  scripts?: string[];
}

const MARKUP = Symbol('markup');

/** A template in which every value stays text, also inside a quoted attribute, unless `html` made it. */
export function html(parts: TemplateStringsArray, ...values: Content[]): Html {
  return { [MARKUP]: parts.reduce((text, part, index) => text + render(values[index - 1]) + part) };
}

/** A whole document, for light and dark. Its policy lets it load nothing, and run only the given scripts. */
export function renderPage({ title, body, data = null, styles = [], scripts = [] }: Page): string {
  const hashes = scripts.map((script) => `'sha256-${createHash('sha256').update(script).digest('base64')}'`);
  const policy = `default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src ${hashes.join(' ') || "'none'"}`;
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>${render(title)}</title>
<style>${[asset('page.css'), ...styles].join('\n')}</style>
</head>
<body>
<main>${render(body)}</main>
<script type="application/json" id="data">${JSON.stringify(data).replaceAll('<', '\\u003c')}</script>
${scripts.map((script) => `<script>${script}</script>`).join('\n')}
</body>
</html>
`;
}

/** A file of assets/report. */
export function asset(name: string): string {
  return readFileSync(join(PACKAGE_ROOT, 'assets/report', name), 'utf8');
}

function render(content: Content): string {
  if (content === undefined || content === false) return '';
  if (Array.isArray(content)) return content.map(render).join('');
  if (typeof content === 'object' && content !== null && MARKUP in content) return content[MARKUP];
  return String(content).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}
