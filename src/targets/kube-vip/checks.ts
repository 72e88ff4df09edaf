// The checks that are particular to kube-vip-cloud-provider.
import { formatRange } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { quote } from '../../core/quote.ts';
import { CONFIG_MAP, SERVICE } from '../../kube/cluster.ts';
import { describeWorkload, hasSwitch, isTrue, settingOf, whyNotRunning, type Workload } from '../../kube/workloads.ts';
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
import { classMismatch, notRunning, resourceOf, unseenSetting } from '../checks.ts';
import type { CheckContext, TargetChecks } from '../contract.ts';

const CHECK = 'kube-vip';
/** Earlier versions always leave out the first and last address of a CIDR. */
const OLDEST_VERSION = '0.0.10';

export const kubeVipChecks: TargetChecks = {
  allocator(target, workloads) {
    const configMap = `${target.namespace}/${resourceOf(target, CONFIG_MAP).name ?? ''}`;
    const all = workloads.flatMap((workload) => allocatorsIn(workload).map((each) => ({ ...each, workload })));
    const mismatchOf = (each: Allocator): Finding[] =>
      each.isClassKnown ? classMismatch(CHECK, target, each.loadBalancerClass) : [];
    const ofOurClass = all.filter((each) => mismatchOf(each).length === 0);
    const candidates = ofOurClass.length > 0 ? ofOurClass : all;
    const reading = candidates.filter((each) => each.configMap === configMap);
    const allocator = reading.find(({ workload }) => !whyNotRunning(workload)) ?? reading[0] ?? candidates[0];
    if (!allocator) {
      const message = 'Nothing was found that runs kube-vip-cloud-provider, and kube-vip alone assigns no address.';
      return [warning(CHECK, message, 'Install it, unless it runs outside the cluster.')];
    }
    const { workload } = allocator;
    const findings = [...mismatchOf(allocator), ...notRunning(CHECK, workload), ...idleDaemons(workloads)];
    if (!allocator.isClassKnown) findings.push(unseenSetting(CHECK, 'the class', workload));
    if (!allocator.configMap) findings.push(unseenSetting(CHECK, 'the ConfigMap', workload));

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

/** A daemon that only holds the control plane's address announces no Service. Something else may, so it only warns. */
function idleDaemons(workloads: readonly Workload[]): Finding[] {
  const daemons = workloads.flatMap((workload) =>
    workload.containers
      .filter(({ image = '' }) => /(^|\/)kube-vip(-iptables)?([:@]|$)/.test(image))
      .map((container) => {
        const setting = settingOf(workload, container, 'svc_enable', 'false');
        return { workload, mayServe: hasSwitch(container, 'services') || isTrue(setting ?? 'true') };
      }),
  );
  const [first] = daemons;
  if (!first || daemons.some(({ mayServe }) => mayServe)) return [];
  const message = `kube-vip (${describeWorkload(first.workload)}) runs without svc_enable, so it announces no Service.`;
  return [warning(CHECK, message, 'Set svc_enable to "true", unless something else announces the addresses.')];
}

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
