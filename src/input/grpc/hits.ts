import type { Logger } from '../../core/context.ts';
import type { Measures } from '../../core/events.ts';
import { bigintAsText } from '../../core/validate.ts';
import type { Alteration } from './spec.ts';

/** More alterations than this are counted, not named, in a line of the log. */
const NAMED = 5;

/** Begins with a slash, which sets it apart from other measures. */
function labelOf(alteration: Alteration): string {
  return `${alteration.endpoint} ${describeAlteration(alteration)}`;
}

function listed(names: readonly string[]): string {
  const more = names.length - NAMED;
  return `${names.slice(0, NAMED).join(', ')}${more > 0 ? ` and ${more} more` : ''}`;
}

export function endpointsOf(alterations: readonly Alteration[]): string {
  return listed([...new Set(alterations.map(({ endpoint }) => endpoint))]);
}

/** A label for each alteration. Two long ones may have been cut to the same text. */
export function labelsOf(alterations: readonly Alteration[]): string[] {
  const seen = new Map<string, number>();
  return alterations.map(labelOf).map((label) => {
    const count = (seen.get(label) ?? 0) + 1;
    seen.set(label, count);
    return count > 1 ? `${label} #${count}` : label;
  });
}

/** `calls`, and under its label the hits of each alteration that had any. Those with none are warned of. */
export function measureHits(
  alterations: readonly Alteration[],
  hits: readonly number[],
  log: Logger,
): Measures {
  const measures: Measures = { calls: hits.reduce((sum, each) => sum + each, 0) };
  const idle: string[] = [];
  for (const [index, label] of labelsOf(alterations).entries()) {
    if (hits[index]) measures[label] = hits[index];
    else idle.push(label);
  }
  if (idle.length > 0 && idle.length < alterations.length) log.warn(`no call was hit by ${listed(idle)}`);
  return measures;
}

/** An alteration in a few words, such as `NOT_FOUND after reply 2`. */
function describeAlteration(alteration: Alteration): string {
  const { error, override, delay, times, after, afterMessages, counting, when } = alteration;
  const brief = (text: string): string => (text.length > 60 ? `${text.slice(0, 57)}...` : text);
  return [
    delay && `delay ${Number((delay * 1000).toFixed(3))}ms${error || override ? ' then' : ''}`,
    error,
    override && `override ${brief(override)}`,
    after && 'after the handler',
    afterMessages && `after ${counting === 'requests' ? 'request' : 'reply'} ${afterMessages}`,
    times && (times === 1 ? 'once' : `up to ${times} times`),
    when && `when ${brief(JSON.stringify(when, bigintAsText))}`,
  ]
    .filter(Boolean)
    .join(' ');
}
