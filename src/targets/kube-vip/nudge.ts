// The allocator does not watch its ConfigMap, so it is woken by a change to an annotation of the waiting Service.
import { createHash } from 'node:crypto';
import { SERVICE } from '../../kube/cluster.ts';
import type { Change, Nudge } from '../contract.ts';
import { idOf } from '../service.ts';
import { isTrapped, KUBE_VIP_ADDRESSES, type KubeVipService, NUDGE, type Request } from './service.ts';

/** A hash of the pool's value, kept in the nudge annotation so that a restarted controller does not nudge again. */
export function fingerprint(value: string): string {
  return createHash('sha256').update(value).digest('hex').slice(0, 8);
}

export function nudgeFor(service: KubeVipService, request: Request, pool: string, poolFingerprint: string): Nudge {
  const { namespace, name, resourceVersion } = service;
  const isRecovery = isTrapped(service);
  return {
    mark: request.nudge,
    current: request.nudge.startsWith(poolFingerprint),
    urgent: isRecovery,
    change: (now): Change => {
      const annotations = { [NUDGE]: `${poolFingerprint}-${now}`, ...(isRecovery && { [KUBE_VIP_ADDRESSES]: null }) };
      // The resourceVersion makes the patch fail if the Service has changed. The allocator may have given it 192.0.2.10
      // since it was read; woken again with its old copy of the Service, it would replace that with 192.0.2.11.
      const body = { metadata: { resourceVersion, annotations } };
      const reason = isRecovery ? `cleared its empty ${KUBE_VIP_ADDRESSES} annotation` : 'the pool has room for it now';
      return {
        key: `Service ${idOf(service)}`,
        pools: [],
        steps: [
          {
            write: { verb: 'merge', kind: SERVICE, namespace, name, body },
            actions: [{ type: 'nudge', pool, subject: idOf(service), reason }],
          },
        ],
      };
    },
  };
}
