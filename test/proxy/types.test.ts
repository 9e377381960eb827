import { join } from 'node:path';
import t from 'tap';
import ts from 'typescript';
import { ROOT } from '../helpers/lab.ts';
import { fixture } from '../helpers/processes.ts';

t.test('dropping a message from a timer is a type error', async (t) => {
  const { config } = ts.readConfigFile(join(ROOT, 'tsconfig.json'), ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, ROOT);
  const program = ts.createProgram([fixture('message-types.ts')], options);
  const problems = program.getSemanticDiagnostics(program.getSourceFile(fixture('message-types.ts')));
  t.same(
    problems.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n')),
    [],
  );
});
