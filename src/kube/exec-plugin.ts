// Runs a kubeconfig's credential plugin. The library gives a plugin neither the terminal nor KUBERNETES_EXEC_INFO, and
// runs it again whenever a credential has no expiry, which would prompt once a minute.
import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { isatty } from 'node:tty';
import * as z from 'zod';
import type { ClusterEntry, ExecEntry } from './kubeconfig.ts';
import { requireAllowed } from './plugin-policy.ts';

/** At a terminal there is no limit, since somebody may be looking for a password or a browser. */
const UNATTENDED_MS = 30_000;
const LONGEST_QUOTE = 300;

const REPLY = z.object({
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.string().nullish(),
  }),
});

export interface ExecCredential {
  readonly token: string | undefined;
  readonly cert: string | undefined;
  readonly key: string | undefined;
  /** By the wall clock. Without an expiry, a credential is good until it is refused. */
  readonly expiresAt: number;
}

export async function runPlugin(exec: ExecEntry, cluster: ClusterEntry, signal: AbortSignal): Promise<ExecCredential> {
  requireAllowed(exec.command);
  const interactive = exec.interactiveMode !== 'Never' && isatty(0);
  if (exec.interactiveMode === 'Always' && !interactive)
    throw new Error(`the exec plugin ${exec.command} must prompt, and standard input is no terminal`);
  const info = {
    kind: 'ExecCredential',
    apiVersion: exec.apiVersion,
    spec: { cluster: exec.provideClusterInfo ? clusterInfo(cluster) : undefined, interactive },
  };
  const output = await outputOf(exec, JSON.stringify(info), interactive, signal);

  let status: z.infer<typeof REPLY>['status'] | undefined;
  try {
    status = REPLY.safeParse(JSON.parse(output)).data?.status;
  } catch {
    // The SyntaxError would quote the output, which may be a token.
    throw new Error('the exec plugin printed no JSON');
  }
  if (!status?.token && !(status?.clientCertificateData && status.clientKeyData))
    throw new Error('the exec plugin printed neither a token nor a certificate with its key');
  return {
    token: status.token || undefined,
    cert: status.clientCertificateData || undefined,
    key: status.clientKeyData || undefined,
    expiresAt: Date.parse(status.expirationTimestamp ?? '') || Infinity,
  };
}

function clusterInfo({ extensions, 'certificate-authority': caFile, ...cluster }: ClusterEntry): object {
  return {
    ...cluster,
    ...(caFile && { 'certificate-authority-data': readFileSync(caFile, 'base64') }),
    config: extensions?.find((entry) => entry?.name === 'client.authentication.k8s.io/exec')?.extension,
  };
}

function outputOf(exec: ExecEntry, info: string, interactive: boolean, signal: AbortSignal): Promise<string> {
  const { command, args = [], env = [], installHint } = exec;
  const variables = Object.fromEntries(env.map(({ name, value = '' }) => [name, value]));
  const child = spawn(command, args, {
    env: { ...process.env, ...variables, KUBERNETES_EXEC_INFO: info },
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', isatty(2) ? 'inherit' : 'pipe'],
    signal,
  });
  const kill = (): void => void child.kill('SIGKILL');
  process.once('exit', kill);
  let output = '';
  let said = '';
  child.stdout?.setEncoding('utf8').on('data', (text: string) => (output += text));
  child.stderr?.setEncoding('utf8').on('data', (text: string) => {
    process.stderr.write(text);
    said = (said + text).slice(-LONGEST_QUOTE);
  });

  let timer: NodeJS.Timeout | undefined;
  return new Promise<string>((resolve, reject) => {
    const fail = (what: string, more = said): void => {
      reject(new Error(`the exec plugin ${command} ${what}${more.trim() && `: ${more.trim()}`}`));
    };
    if (!isatty(0) && !isatty(2)) timer = setTimeout(fail, UNATTENDED_MS, `took over ${UNATTENDED_MS / 1000} s`);
    child.on('error', ({ code }: NodeJS.ErrnoException) => {
      if (code === 'ENOENT') fail('was not found', installHint ?? '');
      else fail(`could not be run (${String(code)})`);
    });
    child.on('close', (code, killer) => {
      if (code === 0) resolve(output);
      else fail(`ended with ${killer ?? `exit code ${String(code)}`}`);
    });
  }).finally(() => {
    clearTimeout(timer);
    process.off('exit', kill);
    kill();
    // A child of the plugin may hold these open, and would keep this process alive.
    child.stdout?.destroy();
    child.stderr?.destroy();
  });
}
