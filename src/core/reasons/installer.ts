// What is mended in the install of poolsync or of the load balancer.
import type { ReasonGroup } from './group.ts';

export const INSTALLER = {
  NoAllocator: {
    severity: 'warning',
    meaning: 'A Service has waited 7 s beside a free address. Check the load balancer, and `target`.',
    needsNoConfig: true,
  },
  RivalLoadBalancer: {
    severity: 'warning',
    meaning: "Another controller writes the Service's status too.",
    fix: 'Turn that load balancer off, or give yours a class and set it in target.loadBalancerClass and on the Services.',
    needsNoConfig: true,
  },
  ConfigMapUnread: {
    severity: 'error',
    meaning: 'kube-vip-cloud-provider reads another ConfigMap than `target` names.',
  },
  NamespaceMissing: { severity: 'error', meaning: '`target.namespace` does not exist.' },
  AnotherInstall: {
    severity: 'error',
    meaning: 'The ledger belongs to another install. Give this one a namespace of its own.',
  },
  TakeOverNeeded: {
    severity: 'error',
    meaning: "The blocks carry another cluster's tags, as after a restore. Run the command in the message.",
  },
  Unguarded: {
    severity: 'error',
    meaning: 'kubectl or Terraform wrote the pool, and [the guard](gitops.md) is not installed, so it does not grow.',
  },
  TakenOverUnused: {
    severity: 'warning',
    meaning:
      'A block that was taken over is idle, and is kept for its Services. Restore them, or run `blocks release`.',
  },
  LedgerFull: { severity: 'error', meaning: 'The ledger has no room for another block.' },
  LedgerUnreadable: { severity: 'error', meaning: 'The ledger is corrupt, or from a newer version.' },
  WriteFailed: {
    severity: 'error',
    meaning: 'A write is refused, and is retried.',
    fix: 'Remove what refuses the write: a missing right, or a webhook that is down.',
  },
  RequestRefused: {
    severity: 'error',
    meaning: 'poolsync may not patch a Service to give it its address back.',
    fix: "Grant the right to patch services, by the chart's patchServices or the component manifests/stable-addresses, or let it past the webhook.",
  },
  NoController: {
    severity: 'warning',
    meaning: 'No poolsync holds the Lease. Start it, or read its log. Only commands show this.',
  },
  Unreported: {
    severity: 'warning',
    meaning: 'No cause has been published. Pass `--config`. Only commands show this.',
  },
} as const satisfies ReasonGroup;
