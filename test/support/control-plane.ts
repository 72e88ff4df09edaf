// A real etcd and kube-apiserver on loopback. There are no nodes and no controller manager.
import { execFile } from 'node:child_process';
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { stringify } from 'yaml';
import { createApi } from './api.ts';
import { auditPolicy, isWrite, POOLSYNC_USER, readAuditLog } from './audit.ts';
import { findBinaries } from './binaries.ts';
import { checkpoint } from './checkpoint.ts';
import { scratchDir, startProcess, type Process } from './processes.ts';
import { freePort } from './wait.ts';

/** Go then collects garbage less often, which trades memory for the CPU that tests are short of. */
const THRIFTY = { env: { GOGC: '400', GOMAXPROCS: process.env.GOMAXPROCS } };

export type ControlPlane = ReturnType<typeof lend>;
type Servers = Awaited<ReturnType<typeof launch>>;

/** A start costs five seconds of CPU, so a vitest worker keeps one for its next test. It ends with the worker. */
let spare: Servers | undefined;

/** A control plane that looks new, and that nobody else uses until `stop`. */
export async function startControlPlane({ singleStack = false } = {}): Promise<ControlPlane> {
  const isReusable = Boolean(process.env.VITEST) && !singleStack;
  let servers: Servers | undefined;
  if (isReusable) [servers, spare] = [spare, undefined];
  servers ??= await launchOnFreePorts(singleStack);
  const controlPlane = lend(servers, async () => {
    if (!isReusable || spare) return servers.stop();
    await servers.startApiServer();
    await servers.rewind();
    if (spare) return servers.stop();
    spare = servers;
  });
  await controlPlane.clearRequests();
  return controlPlane;
}

async function launchOnFreePorts(singleStack: boolean) {
  for (;;) {
    try {
      return await launch(singleStack);
    } catch (error) {
      // Another process can take a port between our choosing it and the server binding it.
      if (!String(error).includes('address already in use')) throw error;
    }
  }
}

/** An API server refuses to start with a gate that it does not know. */
async function hasWatchListGate(apiServer: string) {
  const { stdout } = await promisify(execFile)(apiServer, ['--help']);
  return /\bWatchList=true\|false/.test(stdout);
}

async function launch(singleStack: boolean) {
  const binaries = await findBinaries();
  const scratch = scratchDir('cluster');
  const dir = scratch.path;
  const [port, etcdPort, peerPort] = await Promise.all([freePort(), freePort(), freePort()]);
  const url = `https://127.0.0.1:${port}`;
  const etcdUrl = `http://127.0.0.1:${etcdPort}`;
  const peerUrl = `http://127.0.0.1:${peerPort}`;
  const caFile = join(dir, 'apiserver.crt');
  const auditLog = join(dir, 'audit.log');
  const token = randomUUID();
  const poolsyncToken = randomUUID();

  function write(name: string, content: string) {
    writeFileSync(join(dir, name), content, { mode: 0o600 });
    return join(dir, name);
  }

  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const signingKey = write('service-account.key', privateKey.export({ type: 'sec1', format: 'pem' }).toString());
  const users = `${token},admin,admin,system:masters\n${poolsyncToken},${POOLSYNC_USER},${POOLSYNC_USER}\n`;
  const apiServerFlags = [
    `--etcd-servers=${etcdUrl}`,
    `--cert-dir=${dir}`,
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    `--secure-port=${port}`,
    '--endpoint-reconciler-type=none',
    `--service-cluster-ip-range=10.96.0.0/16${singleStack ? '' : ',fd00:96::/108'}`,
    `--service-account-key-file=${signingKey}`,
    `--service-account-signing-key-file=${signingKey}`,
    `--service-account-issuer=${url}`,
    `--token-auth-file=${write('tokens.csv', users)}`,
    '--authorization-mode=RBAC',
    // With this gate, a watch that names no resourceVersion waits for a progress report from etcd. conda-forge's etcd
    // 3.4.16 sends none, so on a quiet resource that watch fails, and kube-vip's daemon never sees an EndpointSlice.
    ...((await hasWatchListGate(binaries.apiServer)) ? ['--feature-gates=WatchList=false'] : []),
    // Nothing here creates the default ServiceAccount that this plugin demands of a Pod.
    '--disable-admission-plugins=ServiceAccount',
    `--audit-policy-file=${write('audit-policy.yaml', stringify(auditPolicy))}`,
    `--audit-log-path=${auditLog}`,
    '--audit-log-maxsize=10000',
  ];

  const etcd = startProcess(
    binaries.etcd,
    [
      `--data-dir=${join(dir, 'etcd')}`,
      `--listen-client-urls=${etcdUrl}`,
      `--advertise-client-urls=${etcdUrl}`,
      `--listen-peer-urls=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster=default=${peerUrl}`,
      '--unsafe-no-fsync',
      // A lone member still waits out an election. Shorter times than these keep it busy with its own heartbeat.
      '--heartbeat-interval=50',
      '--election-timeout=250',
    ],
    THRIFTY,
  );
  let apiServer: Process | undefined;
  const connect = () => createApi({ url, ca: readFileSync(caFile, 'utf8'), token });

  /** Starts it again after `stopApiServer`, on the same port and with the same data. */
  async function startApiServer() {
    apiServer ??= startProcess(binaries.apiServer, apiServerFlags, THRIFTY);
    await apiServer.until('become ready', async () => {
      const probe = connect();
      try {
        await probe.get('/readyz');
        for (const name of ['default', 'kube-system']) await probe.get(`/api/v1/namespaces/${name}`);
      } finally {
        probe.close();
      }
    });
  }

  async function stopApiServer() {
    await apiServer?.kill();
    apiServer = undefined;
  }

  async function stop() {
    await Promise.all([stopApiServer(), etcd.kill()]);
    scratch.remove();
  }

  try {
    await etcd.until('become ready', async () => {
      const response = await fetch(`${etcdUrl}/health`, { signal: AbortSignal.timeout(2000) });
      if (!response.ok) throw new Error(await response.text());
    });
    await startApiServer();
  } catch (error) {
    await stop();
    throw error;
  }
  const rewind = await checkpoint(etcdUrl);
  const isRunning = () => apiServer !== undefined;
  const access = { url, caFile, auditLog, token, poolsyncToken, kubectl: binaries.kubectl, connect };
  return { ...access, isRunning, startApiServer, stopApiServer, rewind, stop };
}

/** One user's view of the servers, with a client, a folder and a request log of its own. */
function lend(servers: Servers, giveBack: () => Promise<void>) {
  const { url, caFile, auditLog, token, poolsyncToken, kubectl, startApiServer, stopApiServer } = servers;
  const scratch = scratchDir('files');
  const dir = scratch.path;
  const admin = servers.connect();
  let stopped: Promise<void> | undefined;

  /** Writes a kubeconfig and returns its path. `server` serves a proxy in front of the API server. */
  function writeKubeconfig(userToken: string, server = url) {
    const path = join(dir, `kubeconfig-${randomUUID().slice(0, 8)}`);
    const kubeconfig = {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': 'test',
      clusters: [{ name: 'test', cluster: { server, 'certificate-authority': caFile } }],
      users: [{ name: 'test', user: { token: userToken } }],
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    };
    writeFileSync(path, stringify(kubeconfig), { mode: 0o600 });
    return path;
  }

  let auditOffset = 0;
  // A request is logged just after its reply; a round trip gives the server time for that.
  const letAuditCatchUp = () => servers.isRunning() && admin.get('/version');

  /** The requests of the user `poolsync` and of all ServiceAccounts since `clearRequests`. */
  async function requests() {
    await letAuditCatchUp();
    return readAuditLog(auditLog, auditOffset);
  }

  /** A token of a ServiceAccount that exists. */
  async function tokenFor(namespace: string, serviceAccount: string): Promise<string> {
    const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${serviceAccount}/token`;
    return (await admin.create(path, { spec: { expirationSeconds: 86_400 } })).status.token;
  }

  return {
    url,
    caFile,
    /** Of the API server's certificate, which is also the CA's. */
    keyFile: caFile.replace(/crt$/, 'key'),
    dir,
    token,
    kubeconfig: writeKubeconfig(token),
    kubectl,
    api: admin,
    /** Of the audited user `poolsync`, which has no rights until a test binds some. */
    poolsyncToken,
    writeKubeconfig,
    tokenFor,
    kubeconfigFor: async (namespace: string, serviceAccount: string) =>
      writeKubeconfig(await tokenFor(namespace, serviceAccount)),
    requests,
    /** Attempted writes, refused ones included. The Lease is left out unless asked for. */
    writes: async ({ leases = false } = {}) =>
      (await requests()).filter((request) => isWrite(request) && (leases || request.resource !== 'leases')),
    /** The writes that do more than report. */
    changes: async () =>
      (await requests()).filter(
        (request) =>
          isWrite(request) &&
          !/^(leases|events)$/.test(request.resource) &&
          !/^poolsync-(status|last-good-config)$/.test(request.name),
      ),
    async clearRequests() {
      await letAuditCatchUp();
      auditOffset = statSync(auditLog).size;
    },
    startApiServer,
    stopApiServer,
    stop() {
      admin.close();
      scratch.remove();
      return (stopped ??= giveBack());
    },
  };
}
