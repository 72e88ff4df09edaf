// The Prometheus metrics. `npm run schema` lists them in the manual.
import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { factsOf } from '../core/reasons.ts';
import type { Plan } from '../plan/plan.ts';
import type { Problems } from '../plan/status/problems.ts';
import type { ProviderError } from '../providers/contract.ts';
import type { Call, Reporter } from './reporter.ts';
import type { Condition } from '../core/condition.ts';
import type { Action } from '../core/action.ts';

export class Metrics implements Reporter {
  readonly registry = new Registry();
  /** Gauges about pools are worked out from it when they are scraped. */
  #plan: Plan | undefined;
  #problems: Problems | undefined;

  readonly leader = this.#gauge('leader', 'Whether this process is the one that acts', []);
  readonly #orders = this.#counter('orders_total', 'Blocks ordered or carved', ['pool']);
  readonly #releases = this.#counter('releases_total', 'Blocks handed back', ['pool']);
  readonly #moves = this.#counter('moves_total', 'Addresses assigned to the server that announces them', ['pool']);
  readonly #restores = this.#counter('restores_total', 'Times that missing entries were put back', ['pool']);
  readonly #kubernetesErrors = this.#counter(
    'kubernetes_errors_total',
    'Failed writes, and passes stopped by an unreadable ledger',
    ['reason'],
  );
  readonly #providerErrors = this.#counter(
    'provider_errors_total',
    'Failed provider calls: unavailable, unclear, credentials, exhausted or refused',
    ['provider', 'operation', 'fault'],
  );
  readonly #lastSync = this.#gauge(
    'last_sync_timestamp_seconds',
    'When the last pass was planned on a current view',
    [],
  );
  readonly #lastListing = this.#gauge(
    'provider_last_sync_timestamp_seconds',
    'When a provider was last listed in full',
    ['provider'],
  );
  readonly #providerLatency = this.#histogram(
    'provider_call_duration_seconds',
    'Histogram of provider calls',
    ['provider', 'operation'],
    [0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30],
  );
  readonly #passDuration = this.#histogram(
    'pass_duration_seconds',
    'Histogram of planning passes',
    [],
    [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1],
  );

  constructor() {
    this.#derived(
      'addresses',
      'Addresses in a pool that are used or free',
      ['pool', 'family', 'state'],
      (plan, gauge) => {
        for (const { pool, family, used, free } of plan.usage()) {
          gauge.set({ pool, family: `ipv${family}`, state: 'used' }, used);
          gauge.set({ pool, family: `ipv${family}`, state: 'free' }, free);
        }
      },
    );
    this.#derived(
      'ordered_addresses',
      'Addresses that count against maxAddresses',
      ['pool', 'family'],
      (plan, gauge) => {
        for (const { pool, family, ordered } of plan.usage()) gauge.set({ pool, family: `ipv${family}` }, ordered);
      },
    );
    this.#derived('max_addresses', 'The cap of each pool that has one', ['pool'], (plan, gauge) => {
      for (const { name, maxAddresses } of plan.policies.managed) {
        if (maxAddresses < Infinity) gauge.set({ pool: name }, maxAddresses);
      }
    });
    for (const [name, help, figure] of [
      ['provider_addresses_left', 'What a provider could still give, where that is known', 'left'],
      ['provider_addresses', 'What a provider could give in all, by its ranges or its cap', 'total'],
    ] as const) {
      this.#derived(name, help, ['provider', 'family'], (plan, gauge) => {
        for (const each of plan.stock())
          gauge.set({ provider: each.provider, family: `ipv${each.family}` }, each[figure]);
      });
    }
    this.#derived('blocks', 'Blocks in the ledger', ['pool', 'state'], (plan, gauge) => {
      for (const { name, blocks } of plan.ledger) for (const { state } of blocks) gauge.inc({ pool: name, state });
    });
    this.#counted('waiting_services', 'Services without an address', 'cause', 'waiting');
    this.#counted('problems', 'Lasting problems, other than waiting Services', 'reason', 'conditions');
    const unreachable = this.#gauge(
      'unreachable_services',
      'Services whose address is not at the node that announces it',
      ['service_namespace', 'service_name', 'reason'],
      () => {
        unreachable.reset();
        for (const { scope, reason } of this.#problems?.conditions ?? []) {
          if (factsOf(reason).isOutage)
            unreachable.set({ service_namespace: scope.namespace, service_name: scope.name, reason }, 1);
        }
      },
    );
  }

  planned(plan: Plan, durationMs: number): void {
    this.#plan = this.#problems = plan;
    this.#passDuration.observe(durationMs / 1000);
    this.#lastSync.setToCurrentTime();
    // A counter that starts at 0 lets increase() see the first order.
    for (const { name } of plan.policies.managed) {
      for (const counter of [this.#orders, this.#releases, this.#restores]) counter.inc({ pool: name }, 0);
    }
  }

  halted(problems: Problems): void {
    this.#problems = problems;
  }

  acted({ type, pool }: Action): void {
    if (type === 'order') this.#orders.inc({ pool });
    if (type === 'released') this.#releases.inc({ pool });
    if (type === 'move') this.#moves.inc({ pool });
    if (type === 'restore') this.#restores.inc({ pool });
  }

  called({ provider, type: operation }: Call, durationMs: number, error: ProviderError | undefined): void {
    this.#providerLatency.observe({ provider, operation }, durationMs / 1000);
    if (error) this.#providerErrors.inc({ provider, operation, fault: error.fault });
    else if (operation === 'list') this.#lastListing.setToCurrentTime({ provider });
  }

  failed({ reason }: Condition): void {
    this.#kubernetesErrors.inc({ reason });
  }

  /** A process that does not act knows nothing current about pools. */
  standDown(): void {
    this.#plan = this.#problems = undefined;
    this.leader.set(0);
  }

  #counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter({ name: `poolsync_${name}`, help, labelNames, registers: [this.registry] });
  }

  #gauge(name: string, help: string, labelNames: string[], collect?: () => void): Gauge {
    return new Gauge({ name: `poolsync_${name}`, help, labelNames, registers: [this.registry], collect });
  }

  #histogram(name: string, help: string, labelNames: string[], buckets: number[]): Histogram {
    return new Histogram({ name: `poolsync_${name}`, help, labelNames, buckets, registers: [this.registry] });
  }

  #counted(name: string, help: string, label: string, list: keyof Problems): void {
    const gauge = this.#gauge(name, help, [label], () => {
      gauge.reset();
      for (const { reason } of this.#problems?.[list] ?? []) gauge.inc({ [label]: reason });
    });
  }

  #derived(name: string, help: string, labelNames: string[], fill: (plan: Plan, gauge: Gauge) => void): void {
    const gauge = this.#gauge(name, help, labelNames, () => {
      gauge.reset();
      if (this.#plan) fill(this.#plan, gauge);
    });
  }
}
