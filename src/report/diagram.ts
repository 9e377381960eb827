import { formatDuration } from '../core/duration.ts';
import type { RunEvent } from '../core/events.ts';
import type { Exploration } from '../explore/recording.ts';
import { describeAction, describeStep, inline, isStep, messageOfStep } from '../explore/steps.ts';
import { showCommand } from '../host/commands/launch.ts';
import { type Action, actionSchema, actsOnMessage, type NodeName } from '../proxy/rules/actions.ts';
import { describeJudgement } from '../run/verdict.ts';
import { asset, type Html, html, renderPage } from './page.ts';

/** More would make a page that no browser draws promptly. */
const MOST_ROWS = 5000;
const [GUTTER, LANE, ROW] = [44, 220, 34];
/** About the width of a character of a label. */
const CHARACTER = 6.6;

/** One line of the diagram: an arrow, a mark on some nodes, or a band across all. */
interface Row {
  step?: number;
  style: 'deliver' | 'fault' | 'lost' | 'note';
  label: string;
  detail?: string;
  arrow?: [from: NodeName, to: NodeName];
  on?: NodeName[];
  /** The nodes that go down or come up here. */
  down?: NodeName[];
  up?: NodeName[] | 'all';
}

export function diagramText(file: string, recording: Exploration): string[] {
  const lines = recording.events.flatMap((event) => {
    if (!isStep(event)) return rowsOf(event).map(({ label }) => `      ${label}`);
    const fields = 'fields' in event ? `  ${clip(inline(event.fields), 100)}` : '';
    return `${`${event.step}`.padStart(4)}  ${describeStep(event)}${fields}`;
  });
  return [
    verdictOf(recording),
    ...(recording.judged?.failure?.output ?? []).map((line) => `  ${line}`),
    factsOf(recording),
    ...lines,
    `replay: ${showCommand(['gremlins', 'replay', file])}`,
  ];
}

export function diagramPage(file: string, recording: Exploration): string {
  const { judged, system, events } = recording;
  const output = judged?.failure?.output?.join('\n');
  const all = events.flatMap((event) => [...waitBefore(event), ...rowsOf(event)]);
  const cut: Row = { style: 'note', label: `${all.length - MOST_ROWS} more rows are left out` };
  const rows = all.length > MOST_ROWS ? [...all.slice(0, MOST_ROWS), cut] : all;
  const lanes: NodeName[] = Array.from({ length: system.nodes.count }, (_, id) => id);
  if (rows.some(({ arrow }) => arrow?.includes('unknown'))) lanes.push('unknown');
  const x = (node: NodeName): number => GUTTER + (Math.max(0, lanes.indexOf(node)) + 0.5) * LANE;
  const width = GUTTER + Math.max(lanes.length, 2) * LANE;
  const height = (rows.length + 0.5) * ROW;
  const body = html`<section class="verdict ${verdictOf(recording)
    .match(/^(Passed|Failed)/)?.[0]
    .toLowerCase()}">
<h1>${verdictOf(recording)}</h1>${output && html`<pre>${output}</pre>`}<p>${factsOf(recording)}</p>
<p class="faint">Replay it with <code>${showCommand(['gremlins', 'replay', file])}</code></p></section>
<section class="sequence" style="width: ${width}px">
<svg class="names" width="${width}" height="30" aria-hidden="true">${lanes.map((node) => html`<text x="${x(node)}" y="20">node ${node}</text>`)}</svg>
<svg width="${width}" height="${height}" role="img" aria-label="Sequence diagram">
${lanes.map((node) => html`<line class="life" x1="${x(node)}" x2="${x(node)}" y1="0" y2="${height}"/>`)}
${downtimes(rows).map(({ node, from, to }) => html`<rect class="down" x="${x(node) - 5}" width="10" y="${(from + 0.7) * ROW}" height="${(to - from) * ROW}"/>`)}
${rows.map((row, index) => html`<g class="${row.style}" transform="translate(0 ${(index + 0.7) * ROW})"><title>${row.label} ${row.detail}</title><text class="step" x="${GUTTER - 12}" y="4">${row.step}</text>${draw(row, x, width)}</g>\n`)}</svg>
</section>`;
  return renderPage({ title: `gremlins: ${verdictOf(recording)}`, body, styles: [asset('sequence.css')] });
}

function waitBefore(event: RunEvent): Row[] {
  const waited = isStep(event) && event.type !== 'client' && event.waited;
  return waited ? [{ style: 'note', label: `${formatDuration(waited)} pass` }] : [];
}

function rowsOf(event: RunEvent): Row[] {
  if (event.type === 'drain')
    return [{ style: 'note', label: 'all heals, and the rest is delivered in order', up: 'all' }];
  if (event.type === 'client-exit' && event.error)
    return [{ style: 'note', label: `client ${event.client} ${event.error}` }];
  if (event.type === 'judged')
    return [{ style: event.failure ? 'lost' : 'note', label: event.failure?.reason ?? 'passed' }];
  if (!isStep(event)) return [];
  const { step } = event;
  if (event.type === 'client') return [{ step, style: 'note', label: describeStep(event) }];
  const message = messageOfStep(event);
  const arrow: Row['arrow'] = message && [message.from, message.to];
  const detail = event.fields === undefined ? undefined : inline(withoutType(event.fields, message?.type));
  if (event.type === 'deliver')
    return [
      { step, style: 'deliver', label: `${event.copy ? 'copy of ' : ''}${message?.type}`, detail, arrow },
    ];
  const action: Action = actionSchema.parse(event.do);
  const label = describeAction(event.do);
  if (actsOnMessage(action))
    return [
      {
        step,
        style: action.kind === 'drop' ? 'lost' : 'fault',
        label: `${label}: ${message?.type}`,
        detail,
        arrow,
      },
    ];
  if (action.kind === 'heal') return [{ step, style: 'fault', label, up: 'all' }];
  if (!('nodes' in action)) return [{ step, style: 'fault', label }];
  const on = action.nodes as NodeName[];
  const stays = action.kind === 'crash' || (action.kind === 'pause' && action.seconds === undefined);
  return [
    {
      step,
      style: 'fault',
      label: action.kind,
      detail: label,
      on,
      down: stays ? on : [],
      up: action.kind === 'restart' ? on : [],
    },
  ];
}

function draw(
  { style, label, detail = '', arrow, on }: Row,
  x: (node: NodeName) => number,
  width: number,
): Html {
  if (on) return html`${on.map((node) => box(label, x(node), 90))}`;
  if (!arrow) return box(label, (width + GUTTER) / 2, width - GUTTER - 16);
  const start = x(arrow[0]);
  const target = arrow[0] === arrow[1] ? start + LANE / 3 : x(arrow[1]);
  const sign = Math.sign(target - start);
  // A message that a fault met has not arrived.
  const end = style === 'deliver' ? target : target - sign * 30;
  const head =
    style === 'lost'
      ? `M${end - 5} -5l10 10m0 -10l-10 10`
      : `M${end - sign * 8} -4L${end} 0L${end - sign * 8} 4`;
  const back =
    arrow[0] === arrow[1] && style === 'deliver' && `M${start} -3H${end}v8H${start}l8 -4m0 8l-8 -4`;
  const room = Math.floor(Math.max(Math.abs(target - start), LANE / 2) / CHARACTER) - 2;
  const name = clip(label, room);
  return html`<path class="shaft" d="${back || `M${start} 0H${end}`}"/><path d="${back ? '' : head}"/><text x="${(start + target) / 2}" y="-7">${name} <tspan>${clip(detail, room - name.length - 1)}</tspan></text>`;
}

function box(label: string, middle: number, width: number): Html {
  return html`<rect x="${middle - width / 2}" width="${width}" y="-11" height="22" rx="4"/><text x="${middle}" y="4">${clip(label, Math.floor(width / CHARACTER) - 1)}</text>`;
}

function downtimes(rows: Row[]): { node: NodeName; from: number; to: number }[] {
  const spans: { node: NodeName; from: number; to: number }[] = [];
  const open = new Map<NodeName, (typeof spans)[number]>();
  for (const [index, { down = [], up = [] }] of rows.entries()) {
    for (const span of open.values()) span.to = index;
    for (const node of up === 'all' ? [...open.keys()] : up) open.delete(node);
    for (const node of down.filter((each) => !open.has(each))) {
      const span = { node, from: index, to: index };
      spans.push(span);
      open.set(node, span);
    }
  }
  return spans;
}

function verdictOf({ judged, finish }: Exploration): string {
  if (finish?.status && !judged?.failure)
    return describeJudgement({ ...finish, reason: finish.error }).replace(/^./, (first) =>
      first.toUpperCase(),
    );
  if (!judged) return 'Cut short before its check';
  return judged.failure ? `Failed: ${judged.failure.reason}` : 'Passed';
}

function factsOf({ header: { seed, shrunk }, iteration, steps }: Exploration): string {
  const faults = steps.filter(({ type }) => type === 'fault').length;
  const origin = shrunk
    ? ` Shrunk from ${shrunk.from} steps, and reproduced ${shrunk.failed} of ${shrunk.of} times.`
    : '';
  return `Seed ${seed}, iteration ${iteration}. Chosen steps: ${steps.length}, of which faults: ${faults}.${origin}`;
}

function withoutType(fields: unknown, type: string | undefined): unknown {
  if (!(fields instanceof Object) || Array.isArray(fields)) return fields;
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== type));
}

function clip(text: string, length: number): string {
  if (text.length <= length) return text;
  return length < 4 ? '' : `${text.slice(0, length - 1)}…`;
}
