// The checks that are particular to kube-vip-cloud-provider.
import { formatRange } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { quote } from '../../core/quote.ts';
import { CONFIG_MAP, SERVICE } from '../../kube/cluster.ts';
import { rangesOf } from '../entry-list.ts';
import { type Allocator, allocatorsIn, whyUnread } from './allocator.ts';
import {
  allowsSharing,
  type ConfigMapRecord,
  GLOBAL,
  ownKey,
  type PoolKey,
  readConfigMap,
  winningKey,
} from './config-map.ts';
import { whyMalformed } from './failures.ts';
import { KUBE_VIP_ADDRESSES, type KubeVipService } from './service.ts';
import { idOf } from '../service.ts';
import { failed, type Finding, ok, orElse, warning } from '../../core/finding.ts';
import { isOlder } from '../../core/versions.ts';
import { classMismatch, resourceOf } from '../checks.ts';
import type { CheckContext, TargetChecks } from '../contract.ts';

const CHECK = 'kube-vip';
/** Earlier versions always leave out the first and last address of a CIDR. */
const OLDEST_VERSION = '0.0.10';

export const kubeVipChecks: TargetChecks = {
  allocator(target, deployments) {
    const configMap = `${target.namespace}/${resourceOf(target, CONFIG_MAP).name ?? ''}`;
    const all = deployments.flatMap(allocatorsIn);
    const mismatchOf = (each: Allocator): Finding[] => classMismatch(CHECK, target, each.loadBalancerClass);
    const ofOurClass = all.filter((each) => mismatchOf(each).length === 0);
    const candidates = ofOurClass.length > 0 ? ofOurClass : all;
    const allocator = candidates.find((each) => each.configMap === configMap) ?? candidates[0];
    if (!allocator) {
      const message = `No Deployment in ${target.namespace} runs kube-vip-cloud-provider, and kube-vip alone assigns no address.`;
      return [warning(CHECK, message, 'Install it, unless it runs in another namespace.')];
    }
    const findings = mismatchOf(allocator);

    const { version } = allocator;
    if (version !== undefined && isOlder(version, OLDEST_VERSION))
      findings.push(
        warning(
          CHECK,
          `kube-vip-cloud-provider ${version} counts addresses differently.`,
          `Upgrade it to ${OLDEST_VERSION} or later.`,
        ),
      );
    const unread = whyUnread(configMap, candidates);
    if (unread) findings.push(failed(CHECK, unread.message, unread.fix));
    if (allocator.workers > 1) {
      const message = 'With several workers, kube-vip-cloud-provider can give one address to two Services.';
      findings.push(warning(CHECK, message, 'Remove its flag --concurrent-service-syncs.'));
    }
    return findings.length > 0
      ? findings
      : [ok(CHECK, `kube-vip-cloud-provider ${version ?? 'of an unknown version'} matches the config.`)];
  },

  traps(context) {
    const { target, view } = context;
    const configMap = view.records(resourceOf<ConfigMapRecord>(target, CONFIG_MAP))[0] ?? readConfigMap({});
    const services = view.records(resourceOf<KubeVipService>(target, SERVICE));
    const keys = [...configMap.keys.values()];
    const findings = [
      ...keys.flatMap((key) => keyTraps(context, configMap, key)),
      ...overlappingKeys(keys.filter((key) => ownKey(configMap, key.pool) === key)),
      ...services.flatMap(blockingAnnotation),
      ...poolTraps(context, configMap),
    ];
    if (services.some(({ namespace, labelled }) => labelled && namespace === GLOBAL)) {
      const message = `Services in the namespace "${GLOBAL}" can be given addresses that other namespaces hold.`;
      findings.push(warning(CHECK, message, 'Move them to a namespace of another name.'));
    }
    return orElse(findings, CHECK, 'The ConfigMap and the Services hold none of the known traps.');
  },
};

function keyTraps({ policies }: CheckContext, configMap: ConfigMapRecord, key: PoolKey): Finding[] {
  const winner = winningKey(configMap, key.pool);
  if (winner && winner !== key)
    return [
      warning(
        CHECK,
        `${key.key} is never used, because ${winner.key} hides it.`,
        `Move its addresses to cidr-${key.pool}, or remove it.`,
      ),
    ];
  const malformed = whyMalformed(key);
  if (malformed) return [failed(CHECK, malformed.message, malformed.fix)];
  if (key.entries.length > 0 || policies.managed.some(({ name }) => name === key.pool)) return [];
  return [
    warning(CHECK, `${key.key} is empty, and kube-vip does not fall back on another key.`, 'Fill it, or remove it.'),
  ];
}

function overlappingKeys(keys: readonly PoolKey[]): Finding[] {
  return keys.flatMap((key, index) => {
    const addresses = new RangeSet(rangesOf(key.entries));
    return keys.slice(index + 1).flatMap((other) => {
      const [shared] = rangesOf(other.entries).flatMap((range) => addresses.inside(range));
      if (!shared) return [];
      const message = `${formatRange(shared)} stands under both ${key.key} and ${other.key}, so two Services can get one address.`;
      return failed(CHECK, message, 'Take it out of one of them.');
    });
  });
}

function blockingAnnotation(service: KubeVipService): Finding[] {
  if (service.unreadable === undefined) return [];
  const message = `${idOf(service)} has ${KUBE_VIP_ADDRESSES}: ${quote(service.unreadable)}, which fails other Services' allocations too.`;
  return [
    failed(
      CHECK,
      message,
      'Make it addresses with a comma and no blank between them, or remove it once the pool has room.',
    ),
  ];
}

function poolTraps({ policies }: CheckContext, configMap: ConfigMapRecord): Finding[] {
  return policies.managed.flatMap(({ name, minFree, releaseAfter }) => {
    const findings: Finding[] = [];
    if (minFree === 0) {
      const message = `Pool ${name} keeps no spare address. A PreferDualStack Service that meets it full stops all allocation until it has grown.`;
      findings.push(warning(CHECK, message, 'Set minFree to 1 or more.'));
    }
    if (allowsSharing(configMap, name) && releaseAfter < Infinity) {
      const message = `Sharing is on for pool ${name}, so new Services join addresses in use and its blocks may never fall idle.`;
      findings.push(
        warning(CHECK, message, `Set allow-share-${name} to "false", or accept that with releaseAfter: never.`),
      );
    }
    if (configMap.data.get('skip-end-ips-in-cidr') === 'true' && ownKey(configMap, name)?.isCidrList) {
      const message = `skip-end-ips-in-cidr leaves the ends of pool ${name}'s blocks unused, so more must be ordered.`;
      findings.push(warning(CHECK, message, 'Write that key as first-last ranges, or remove the switch.'));
    }
    return findings;
  });
}
