import { type Command, Option } from 'commander';
import { type SessionOptions, withSessionOptions } from './session.ts';

export interface DisruptOptions extends SessionOptions {
  host?: string;
  port?: string;
  for?: string;
  proto?: string[];
  dryRun?: boolean;
}

export function protoOption(): Option {
  const help = "a .proto file of the gRPC server's; may be repeated";
  return new Option('--proto <file>', help).argParser((file, earlier: string[] = []) => [...earlier, file]);
}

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
  withSessionOptions(command).action(async (file: string, options: DisruptOptions) => {
    const { disrupt } = await import('./disrupting.ts');
    process.exitCode = await disrupt(file, options, trailing);
  });
}
