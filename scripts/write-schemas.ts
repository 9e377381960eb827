// Usage: node --import=tsx scripts/write-schemas.ts
// Writes schemas/ from the schemas that check the files, so that editors and gremlins agree.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { configSchema, faultEntry } from '../src/explore/config/schema.ts';
import { actionForms, BARE } from '../src/proxy/rules/actions.ts';
import { conditions, messageRule } from '../src/proxy/rules/rules.ts';
import { callRules, tcpRules } from '../src/proxy/serve.ts';
import { shapeForms } from '../src/proxy/tcp/faults.ts';
import { TCP_WORDS, tcpRule } from '../src/proxy/tcp/rules.ts';

function convert(schema: z.ZodType, name = ''): object {
  const { $schema: _, ...json } = z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' });
  return JSON.parse(JSON.stringify(json).replaceAll('"$ref":"#"', `"$ref":"#/$defs/${name}"`));
}

function behaviours(words: readonly string[], forms: Record<string, z.ZodType>): object {
  return { anyOf: [{ enum: words }, ...Object.values(forms).map((form) => convert(form))] };
}

export function jsonSchemas(): Record<string, object> {
  const $schema = 'https://json-schema.org/draft/2020-12/schema';
  const shared = {
    condition: convert(conditions.schema, 'condition'),
    behaviour: behaviours(BARE, actionForms()),
  };
  return {
    'explore.schema.json': {
      $schema,
      title: 'A config for gremlins explore',
      ...convert(configSchema),
      $defs: { fault: convert(faultEntry), ...shared },
    },
    'rules.schema.json': {
      $schema,
      title: 'Rules for gremlins proxy',
      anyOf: [convert(callRules), convert(tcpRules)],
      $defs: {
        messageRule: convert(messageRule),
        tcpRule: convert(tcpRule),
        tcpBehaviour: behaviours(TCP_WORDS, shapeForms()),
        ...shared,
      },
    },
  };
}

if (process.argv[1] === import.meta.filename) {
  for (const [name, schema] of Object.entries(jsonSchemas()))
    writeFileSync(join(import.meta.dirname, '../schemas', name), `${JSON.stringify(schema, null, 2)}\n`);
}
