// node floor.js KUBECONFIG [NAMESPACE PROVIDER_MS]
// The least that a controller in Node spends: it parses the watch on Services. Given a namespace, it also makes the
// writes by which the pool `main` gets one more address for each new Service, and decides nothing.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent, get, request } from 'node:https';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { parse } from 'yaml';

const [kubeconfig, namespace, providerMs] = process.argv.slice(2);
const { clusters, users } = parse(readFileSync(kubeconfig, 'utf8'));
const { server, 'certificate-authority': caFile } = clusters[0].cluster;
const agent = new Agent({ ca: readFileSync(caFile), keepAlive: true });
const headers = { authorization: `Bearer ${users[0].user.token}`, 'content-type': 'application/merge-patch+json' };

async function patch(path, body) {
  const sent = request(server + path, { agent, headers, method: 'PATCH' }).end(JSON.stringify(body));
  const [response] = await once(sent, 'response');
  const { message } = await json(response);
  if (response.statusCode !== 200) throw new Error(message);
}

const addresses = [];

async function grow() {
  addresses.push(`198.18.0.${addresses.length + 1}/32`);
  const record = (what) =>
    patch(`/api/v1/namespaces/${namespace}/configmaps/poolsync-ledger`, { data: { [what]: addresses.join() } });
  if (Number(providerMs) > 0) await record('order').then(() => sleep(Number(providerMs)));
  await record('block');
  await patch(`/apis/metallb.io/v1beta1/namespaces/${namespace}/ipaddresspools/main`, { spec: { addresses } });
}

get(`${server}/api/v1/services?watch=true`, { agent, headers }, (response) => {
  console.log(`HTTP ${response.statusCode}`);
  createInterface({ input: response }).on('line', (line) => {
    const { type, object } = JSON.parse(line);
    if (namespace && type === 'ADDED' && object.spec.type === 'LoadBalancer') void grow();
  });
});
