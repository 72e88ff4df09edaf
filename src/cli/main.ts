#!/usr/bin/env node
// Declares the commands and their flags. Each command loads its own code when it runs, so that `--help` stays quick.
import { Command, CommanderError, InvalidArgumentError, Option } from 'commander';
import packageJson from '../../package.json' with { type: 'json' };
import type { ExposeFlags } from '../commands/expose/expose.ts';
import type { InitRequest } from '../commands/init/init.ts';
import type { CommonOptions } from '../commands/inspection.ts';
import { messageOf, UsageError } from '../core/errors.ts';
import { keepHeapSmall, skipOptimizing } from './heap.ts';
import type {
  DoctorOptions,
  ListOptions,
  ProviderCheckOptions,
  ReleaseOptions,
  ReportOptions,
  RunFlags,
  TakeOverOptions,
  UsageOptions,
} from './options.ts';
import { remark } from './output.ts';

keepHeapSmall();

const program = new Command('poolsync')
  .description(
    'Keeps MetalLB, kube-vip or Cilium supplied with addresses: reserves blocks on demand, and hands idle ones back.',
  )
  .version(packageJson.version)
  .addOption(
    new Option(
      '-c, --config <source>',
      'a file, - for standard input, or configmap:NAMESPACE/NAME (default: the one installed in the cluster)',
    ).env('POOLSYNC_CONFIG'),
  )
  .option('--kubeconfig <file>', 'the kubeconfig to use, in place of KUBECONFIG')
  .option('--context <name>', 'the kubeconfig context to use')
  .configureHelp({ showGlobalOptions: true })
  .showHelpAfterError('(add --help for usage)')
  .exitOverride()
  .addHelpText(
    'after',
    examples('poolsync init > poolsync.yaml', 'poolsync run --config poolsync.yaml', 'poolsync status'),
  )
  .addHelpText('after', '\nExit codes: 0 fine, 1 failed, 2 bad usage or configuration.');

function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`;
}

function outputOption(): Option {
  return new Option('-o, --output <format>', 'how to print').choices(['table', 'json']).default('table');
}

function clusterOption(description: string): Option {
  return new Option('--cluster-id <id>', description).argParser((typed) => {
    // An unset shell variable would otherwise pick the blocks whose tag is missing.
    if (typed.trim() === '') throw new InvalidArgumentError('Give an id from `poolsync blocks list --all`.');
    return typed.trim().toLowerCase();
  });
}

function collect(value: string, earlier: string[]): string[] {
  return [...earlier, value];
}

/** Makes a commander action that loads a command, runs it with its own and the global flags, and sets the exit code. */
// eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- ties the options to what the command declares
function perform<Options>(load: () => Promise<(options: Options, operands: string[]) => Promise<number>>) {
  return async function (this: Command): Promise<void> {
    if (this.name() !== 'run') skipOptimizing();
    process.exitCode = await (await load())(this.optsWithGlobals() as Options, this.args);
  };
}

program
  .command('init')
  .description("print a config that takes over the cluster's pools as they are; writes nothing")
  .option('--reserve', "add a reservation for each Service's present address")
  .option('--values', "print it as the Helm chart's values")
  .option('--target <type>', 'the load balancer, if the cluster has several')
  .option('-n, --namespace <name>', "that load balancer's namespace")
  .addHelpText('after', examples('poolsync init > poolsync.yaml', 'poolsync init --reserve --values > values.yaml'))
  .action(perform<CommonOptions & InitRequest>(async () => (await import('./init.ts')).init));

program
  .command('run')
  .description('run the controller')
  .option('--once', 'settle what can be settled, then exit')
  .addOption(
    new Option('--sidecar', 'exit only on a signal: after any fault, stop acting and try again').conflicts('once'),
  )
  .option('--dry-run', 'log what would be done, and write nothing')
  .addOption(
    new Option('--log-level <level>', 'the least that is logged: debug, info, warn or error')
      .default('info')
      .env('POOLSYNC_LOG_LEVEL'),
  )
  .addHelpText(
    'after',
    examples('poolsync run --config poolsync.yaml', 'poolsync run --config poolsync.yaml --dry-run'),
  )
  .action(perform<RunFlags>(async () => (await import('./run.ts')).run));

program
  .command('validate')
  .description('check a config, with no cluster, credential or network; exits 2 with every mistake')
  .argument('[files...]', 'configs, chart values or ConfigMap manifests; - is standard input (default: --config)')
  .addHelpText('after', examples('poolsync validate poolsync.yaml', 'poolsync validate clusters/*/poolsync.yaml'))
  .action(perform<CommonOptions>(async () => (await import('./validate.ts')).validate));

program
  .command('plan')
  .description('show what `run` would do now, and why; writes nothing')
  .addOption(outputOption())
  .addHelpText(
    'after',
    examples('poolsync plan --config poolsync.yaml', 'poolsync plan --config poolsync.yaml -o json'),
  )
  .action(perform<ReportOptions>(async () => (await import('./plan.ts')).plan));

program
  .command('status')
  .description("show each pool's blocks, use and cost, and why any Service waits")
  .addOption(outputOption())
  .addHelpText('after', examples('poolsync status', 'poolsync status -o json'))
  .action(perform<ReportOptions>(async () => (await import('./status.ts')).status));

program
  .command('map')
  .description("draw each provider's addresses: who holds them, and what is left")
  .addOption(outputOption())
  .addHelpText('after', examples('poolsync map', 'poolsync map -o json'))
  .action(perform<ReportOptions>(async () => (await import('./map.ts')).map));

program
  .command('usage')
  .description('show which namespace and Service holds which address, and what it costs a month')
  .option('-n, --namespace <name>', 'only this namespace')
  .addOption(outputOption().choices(['table', 'json', 'csv']))
  .addHelpText('after', examples('poolsync usage', 'poolsync usage --namespace shop -o csv'))
  .action(perform<UsageOptions>(async () => (await import('./usage.ts')).usage));

program
  .command('doctor')
  .description('check versions, rights, credentials and known traps; exits 1 if a check fails')
  .option(
    '--as <namespace/name>',
    "the ServiceAccount whose rights to check (default: poolsync, in the target's namespace)",
  )
  .addOption(outputOption())
  .addHelpText(
    'after',
    examples(
      'poolsync doctor --config poolsync.yaml',
      'poolsync doctor --config poolsync.yaml --as metallb-system/controller',
    ),
  )
  .action(perform<DoctorOptions>(async () => (await import('./doctor.ts')).doctor));

program
  .command('expose')
  .description('print Services for a list of externalEndpoints')
  .argument('<file>', 'a YAML file with the list')
  .requiredOption('--name <name>', 'what the names of the Services start with')
  .requiredOption('--port <port>', 'the port that they serve')
  .option('--selector <key=value>', 'a label of the pods behind them; repeatable', collect, [])
  .option('--namespace <name>', 'their namespace')
  .option('--target <type>', 'the load balancer to write them for: metallb (default), kube-vip or cilium')
  .option('--protocol <protocol>', "the port's protocol")
  .addHelpText(
    'after',
    examples(
      'poolsync expose endpoints.yaml --name keystone --port 5000 --selector app=keystone',
      'poolsync expose endpoints.yaml --name dns --port 53 --protocol UDP --selector app=dns | kubectl apply -f -',
    ),
  )
  .action(perform<ExposeFlags>(async () => (await import('./expose.ts')).expose));

program
  .command('guard')
  .description(
    "print the admission policy that keeps a re-applied manifest from taking poolsync's addresses out of a pool",
  )
  .option('--target <type>', 'the load balancer (default: metallb)')
  .addHelpText('after', examples('poolsync guard --target kube-vip | kubectl apply -f -'))
  .action(perform<{ target?: string }>(async () => (await import('./guard.ts')).guard));

const blocks = program.command('blocks').description("list, release or take over the blocks under poolsync's tags");

blocks
  .command('list')
  .description("show this cluster's blocks, or other clusters'")
  .option('--all', 'of every cluster; needs no cluster')
  .addOption(clusterOption('of this cluster; needs no cluster').conflicts('all'))
  .addOption(outputOption())
  .addHelpText('after', examples('poolsync blocks list', 'poolsync blocks list --all -o json'))
  .action(perform<ListOptions>(async () => (await import('./blocks.ts')).list));

blocks
  .command('release')
  .description('take unused blocks out of their pools and hand them back')
  .argument('[blocks...]', 'ids or CIDRs')
  .option('--leftover', 'all blocks of pools that are no longer configured or annotated')
  .addOption(clusterOption("a lost cluster's blocks: those named, or else all").conflicts('leftover'))
  .option('--no-cluster', "with --cluster-id: do not ask the kubeconfig's cluster, which is gone")
  .option('--grace <duration>', 'between leaving the pool and going back (default: releaseGrace)')
  .option('--stopped', 'with leaderElection off: take it that no controller runs')
  .option('-y, --yes', 'do not ask')
  .addOption(outputOption())
  .addHelpText(
    'after',
    examples(
      'poolsync blocks release --leftover',
      'poolsync blocks release 198.51.100.8/30 --grace 30s --yes',
      'poolsync blocks release --cluster-id 6f1c0e52-8a1d-4f0b-9d57-2c3b7a90e4d1',
    ),
  )
  .action(perform<ReleaseOptions>(async () => (await import('./blocks.ts')).release));

blocks
  .command('take-over')
  .description("retag a lost cluster's blocks, so that this cluster uses them")
  .addOption(clusterOption('the lost cluster').makeOptionMandatory())
  .option('--pool <name[=new]>', "only this pool's blocks, perhaps under a new name; repeatable", collect, [])
  .option('-y, --yes', 'do not ask')
  .addOption(outputOption())
  .addHelpText(
    'after',
    examples('poolsync blocks take-over --cluster-id 6f1c0e52-8a1d-4f0b-9d57-2c3b7a90e4d1 --pool public=edge'),
  )
  .action(perform<TakeOverOptions>(async () => (await import('./blocks.ts')).takeOver));

program
  .command('provider')
  .description('for the authors of plug-ins')
  .command('check')
  .description("try the protocol's rules on a plug-in; orders and releases real blocks")
  .argument('[plug-in]', "its name in the config, or its URL (default: the config's only one)")
  .option('--wait <duration>', 'how long a block may stay pending, or a listing lag', '30s')
  .option('-y, --yes', 'do not ask')
  .addOption(outputOption())
  .addHelpText(
    'after',
    examples(
      'poolsync provider check http://127.0.0.1:9151',
      'poolsync provider check lab --config poolsync.yaml --yes',
    ),
  )
  .action(perform<ProviderCheckOptions>(async () => (await import('./provider.ts')).check));

// A reader such as `head` may close the pipe early.
process.stdout.on('error', () => process.exit());

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  } else {
    remark(messageOf(error));
    process.exitCode = error instanceof UsageError ? 2 : 1;
  }
}
// Idle connections and timers would keep the process alive.
process.stderr.write('', () => process.stdout.write('', () => process.exit()));
