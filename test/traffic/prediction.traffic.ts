// Asks MetalLB's real speaker and poolsync's prediction about the same generated objects. No webhook runs, so every set
// reaches the speaker.
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ignoring, type Json } from '../support/api.ts';
import { contextOf } from '../support/check-context.ts';
import { startCluster } from '../support/cluster.ts';
import { eventually } from '../support/wait.ts';
import { registerNode, startSpeaker } from './daemons.ts';
import { type Node, startNetwork } from './network.ts';
import { speakerConfig } from './speaker-configs.ts';

const SETS = Number(process.env.PREDICTION_SETS ?? 150);

function predictedFault(objects: Json[], bgpMode: string) {
  const { observation } = contextOf({ target: { type: 'metallb', bgpMode } }, objects);
  return observation.model([], [4, 6]).conditions([])[0]?.message;
}

test.for([
  { mode: 'native', firstSeed: 1 },
  { mode: 'frr', firstSeed: 100_001 },
] as const)(
  'the prediction agrees with a speaker in $mode mode',
  { timeout: 120_000 + SETS * 5000 },
  async ({ mode, firstSeed }) => {
    const cluster = await startCluster({ allocator: false });
    onTestFinished(cluster.stop);
    const { api, namespace, dir } = cluster;
    const network = startNetwork(cluster);
    onTestFinished(network.stop);
    const node = await network.addNode('node-a');
    await registerNode(cluster, node);
    // FRR itself does not run. The speaker judges its config before it hands FRR a file.
    const files = { FRR_CONFIG_FILE: join(dir, 'frr.conf'), FRR_RELOADER_PID_FILE: join(dir, 'no-reloader') };
    const run: Node['run'] = (command, args, env) => node.run(command, args, { ...env, ...files });
    const speaker = await startSpeaker(cluster, { ...node, run }, { bgpType: mode });

    /** A verdict does not say which objects it is about. Once it is deleted, the speaker reads them all again. */
    async function freshError(): Promise<string | undefined> {
      await api.delete(`/apis/metallb.io/v1beta1/namespaces/${namespace}/configurationstates/speaker-node-a`);
      return eventually(
        async () => {
          const { result, errorSummary } = await speaker.verdict();
          expect(result).toMatch(/^(Valid|Invalid)$/);
          return errorSummary;
        },
        { intervalMs: 20 },
      );
    }
    /** The speaker's caches may lag behind the writes, so it must say the same twice. */
    async function settledError() {
      for (let last = await freshError(); ;) {
        const next = await freshError();
        if (Boolean(next) === Boolean(last)) return next;
        last = next;
      }
    }

    /** The CRD itself refuses some advertisements. They reach no speaker, and poolsync must not want to write them. */
    async function store(object: Json): Promise<Json[]> {
      const stored = await api.apply(object).catch(ignoring(422));
      if (!stored) expect(predictedFault([object], mode), JSON.stringify(object)).toBeDefined();
      return stored ?? [];
    }

    const counts = { valid: 0, invalid: 0, 'depend on Nodes': 0, 'of those, agree': 0 };
    const errors = new Map<string, number>();
    const disagreements: Json[] = [];
    for (let seed = firstSeed; seed < firstSeed + SETS; seed++) {
      const { objects, dependsOnNodes } = speakerConfig(seed, mode);
      const stored = (await Promise.all(objects.map(store))).flat();
      const [actual, predicted] = [await settledError(), predictedFault(stored, mode)];
      const agrees = Boolean(actual) === Boolean(predicted);
      if (dependsOnNodes) {
        counts['depend on Nodes']++;
        counts['of those, agree'] += Number(agrees);
      } else if (agrees) counts[actual ? 'invalid' : 'valid']++;
      else disagreements.push({ seed, actual, predicted, objects });
      const kind = actual
        ?.replace(/"[^"]*"|\S*\d\S*/g, '_')
        .replace(/\s+/g, ' ')
        .slice(0, 100);
      if (kind) errors.set(kind, (errors.get(kind) ?? 0) + 1);
      await Promise.all(stored.map(async (object) => api.delete(await api.pathOf(object))));
    }
    console.log(`${mode}: ${SETS} sets, ${disagreements.length} disagreements`, counts, errors);
    expect(disagreements).toEqual([]);
    expect(Math.min(counts.valid, counts.invalid)).toBeGreaterThan(SETS / 5);
  },
);
