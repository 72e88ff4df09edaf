// Puts a cluster back as it was, in etcd itself. That reaches every kind, and needs no controller manager to finish
// deleting a namespace or to answer a finalizer. The API server learns of it through its watches.

/** What the API server keeps up for itself. */
const SERVERS_OWN =
  /^\/registry\/(masterleases|ranges|flowschemas|prioritylevelconfigurations|servicecidrs)\/|\/kube-system\/(extension-|kube-)?apiserver-|\/services\/specs\/default\/kubernetes$|\/10\.96\.0\.1$/;

/** Keys and values are in base64, as etcd's JSON API has them. */
interface Entry {
  key: string;
  value: string;
}

/** Returns the function that goes back to this moment. */
export async function checkpoint(etcdUrl: string) {
  async function call(method: string, body: object) {
    const response = await fetch(`${etcdUrl}/v3/kv/${method}`, { method: 'POST', body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`etcd refused ${method}: ${await response.text()}`);
    return (await response.json()) as { kvs: Entry[] };
  }
  async function read() {
    const { kvs } = await call('range', { key: btoa('/registry/'), range_end: btoa('/registry0') });
    return new Map(kvs.filter(({ key }) => !SERVERS_OWN.test(atob(key))).map(({ key, value }) => [key, value]));
  }

  const saved = await read();
  return async function rewind() {
    const now = await read();
    const changes = [
      ...[...now.keys()].filter((key) => !saved.has(key)).map((key) => ({ request_delete_range: { key } })),
      ...[...saved]
        .filter(([key, value]) => now.get(key) !== value)
        .map(([key, value]) => ({ request_put: { key, value } })),
    ];
    // etcd takes at most 128 changes in a transaction.
    while (changes.length > 0) await call('txn', { success: changes.splice(0, 128) });
  };
}
