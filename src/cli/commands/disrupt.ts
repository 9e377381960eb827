import type { Command } from 'commander';
import { type DisruptOptions, disrupt } from '../../proxy/grpc/disrupt.ts';
import { operate } from '../operator.ts';
import { protoOption, withSessionOptions } from '../options.ts';
import type { LogFormat } from '../output.ts';

export function declareDisrupt(program: Command, trailing: string[] | undefined): void {
  const command = program
    .command('disrupt')
    .description("alter a gRPC server's replies, then reset it and print the hits")
    .usage('FILE [options] [-- COMMAND...]')
    .argument('<file>', 'a grpc: specification, or a Kubernetes Disruption manifest')
    .option('--host <host>', 'where the server or the proxy is (default: loopback)')
    .option('--port <port>', "in place of the file's")
    .option('--for <duration>', "in place of the file's duration (default: until COMMAND ends, or a signal)")
    .addOption(protoOption())
    .option('--dry-run', 'have the server check the specification, and change nothing');
  withSessionOptions(command).action((file: string, options: DisruptOptions & { logFormat: LogFormat }) =>
    operate(options, (operator) => disrupt(file, options, operator, trailing)),
  );
}
