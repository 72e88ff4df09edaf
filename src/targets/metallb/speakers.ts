// What the cluster shows of MetalLB's speakers, and of the objects that only they read. Every resource here is optional.
import type { V1Container, V1DaemonSet } from '@kubernetes/client-node';
import { distinctBy } from '../../core/collections.ts';
import type { ObjectRef } from '../../core/object-ref.ts';
import { type ClusterView, type KubeObject, type Resource, writtenAt } from '../../kube/cluster.ts';
import { NODES } from '../../kube/nodes.ts';
import { hasSwitch, readWorkload, settingOf } from '../../kube/workloads.ts';
import { apiVersion } from './objects.ts';

/** FRR-K8s accepts what FRR does. */
export type BgpMode = 'native' | 'frr';

export interface Alias {
  /** The Community object that defines it. */
  readonly community: string;
  readonly name: string;
  readonly value: string;
}

export interface Peer {
  readonly name: string;
  /** Whether its BFD profile is in echo mode. */
  readonly hasEcho: boolean;
}

/** The ConfigurationState of a speaker that rejects its config. */
export interface Verdict {
  readonly ref: ObjectRef;
  readonly node: string;
  /** In MetalLB's words. */
  readonly error: string;
  /** When it last said so, by the API server's clock. */
  readonly at: number | undefined;
}

/** What could not be read is undefined. */
export interface Speakers {
  readonly mode: BgpMode | undefined;
  readonly aliases: readonly Alias[] | undefined;
  readonly peers: readonly Peer[] | undefined;
  /** Undefined also where no speaker writes a ConfigurationState, as before MetalLB 0.15.3. */
  readonly rejections: readonly Verdict[] | undefined;
  /** No DaemonSet runs a speaker, and none has written a ConfigurationState. */
  readonly areAbsent: boolean;
  /** Their DaemonSets have no ready Pod. */
  readonly areDown: boolean;
  /** Whether one runs with --ignore-exclude-lb. Undefined if no DaemonSet shows. */
  readonly ignoreExclusion: boolean | undefined;
  /** Differs once a speaker's DaemonSet, a peer, a BFD profile or a Community has been edited. */
  readonly revision: unknown;
}

interface Revised {
  readonly name: string;
  readonly uid: string | undefined;
  readonly generation: number | undefined;
}

interface SpeakerSet extends Revised {
  readonly mode: BgpMode | undefined;
  readonly isDown: boolean;
  readonly ignoresExclusion: boolean;
}

export const WANTED_TO_UNDO = 'undo a write that the speakers reject';
const SPEAKER_PREFIX = 'speaker-';
/** It has to fit in an Event, beside the fix. */
const LONGEST_ERROR = 600;

export function speakerResources(
  namespace: string,
  configuredMode: BgpMode | undefined,
): { resources: Resource[]; read(view: ClusterView): Speakers } {
  const optional = <T>(kind: string, plural: string, optionalFor: string, read: Resource<T>['read']): Resource<T> => ({
    apiVersion,
    kind,
    plural,
    namespace,
    optionalFor,
    read,
  });
  const daemonSets = {
    ...optional('DaemonSet', 'daemonsets', "see the speakers' BGP mode, or that they are down", readSpeakerSet),
    apiVersion: 'apps/v1',
  };
  const communities = optional('Community', 'communities', 'check a community alias', readCommunity);
  const peers = {
    ...optional('BGPPeer', 'bgppeers', 'tell that a pool has no BGP peer', readPeer),
    apiVersion: 'metallb.io/v1beta2',
  };
  const profiles = optional('BFDProfile', 'bfdprofiles', 'keep IPv6 from peers in BFD echo mode', readProfile);
  const states = optional('ConfigurationState', 'configurationstates', WANTED_TO_UNDO, readVerdict);

  const read = (view: ClusterView): Speakers => {
    const ifReadable = <T>(resource: Resource<T>): readonly T[] | undefined =>
      view.whyUnreadable?.(resource) === undefined ? view.records(resource) : undefined;
    const sets = view.records(daemonSets).filter((each) => each !== null);
    const verdicts = ofLiveSpeakers(
      view.records(states).filter((each) => each !== 'controller'),
      view,
    );
    const echoing = view.records(profiles).flatMap(({ name, isEcho }) => (isEcho ? [name] : []));
    const mode = configuredMode ?? modeOf(sets);
    return {
      mode,
      aliases: ifReadable(communities)?.flatMap(({ aliases }) => aliases),
      peers: ifReadable(peers)?.map(({ name, bfdProfile }) => ({ name, hasEcho: echoing.includes(bfdProfile) })),
      rejections: verdicts.length > 0 ? distinct(verdicts.filter((each) => each !== 'valid')) : undefined,
      areAbsent: ifReadable(daemonSets) !== undefined && sets.length + verdicts.length === 0,
      areDown: sets.length > 0 && sets.every(({ isDown }) => isDown),
      ignoreExclusion: sets.length > 0 ? sets.some(({ ignoresExclusion }) => ignoresExclusion) : undefined,
      revision: [
        mode,
        ...[sets, view.records(communities), view.records(peers), view.records(profiles)].map((objects) =>
          objects.map(({ uid, generation }) => [uid, generation]),
        ),
      ],
    };
  };
  return { resources: [daemonSets, communities, peers, profiles, states], read };
}

/**
 * A dead node's rejection stays behind, though it says nothing about the config as it is now. Where no Node shows at all,
 * every speaker counts as live.
 */
function ofLiveSpeakers(verdicts: readonly (Verdict | 'valid')[], view: ClusterView): readonly (Verdict | 'valid')[] {
  const nodes = verdicts.every((each) => each === 'valid') ? [] : view.records(NODES);
  const ready = new Set(nodes.filter(({ isReady }) => isReady).map(({ name }) => name));
  return verdicts.filter((each) => each === 'valid' || nodes.length === 0 || ready.has(each.node));
}

/** All speakers read the same objects, so most errors come once for each node. The first node stands for them all. */
function distinct(verdicts: readonly Verdict[]): Verdict[] {
  return distinctBy(verdicts.toReversed(), ({ error }) => error);
}

/** Every speaker reads every pool, so the strictest mode counts. */
function modeOf(sets: readonly SpeakerSet[]): BgpMode | undefined {
  if (sets.some(({ mode }) => mode === 'native')) return 'native';
  return sets.length > 0 && sets.every(({ mode }) => mode === 'frr') ? 'frr' : undefined;
}

function revisionOf({ metadata }: KubeObject): Revised {
  return { name: metadata?.name ?? '', uid: metadata?.uid, generation: metadata?.generation };
}

/** OpenShift has one image for the controller and the speaker, and a mirror may rename any image. */
function isSpeaker({ name, image = '', command }: V1Container): boolean {
  return name === 'speaker' || command?.[0] === '/speaker' || /metallb[^:@]*speaker/.test(image);
}

function readSpeakerSet(object: V1DaemonSet): SpeakerSet | null {
  const workload = readWorkload(object);
  const speaker = workload.containers.find(isSpeaker);
  if (!speaker) return null;
  const type = settingOf(workload, speaker, 'METALLB_BGP_TYPE', 'native');
  return {
    ...revisionOf(object),
    mode: type === undefined || type === 'native' ? type : 'frr',
    isDown: workload.isDown ?? false,
    ignoresExclusion: hasSwitch(speaker, 'ignore-exclude-lb'),
  };
}

function readCommunity(
  object: KubeObject & { spec?: { communities?: Partial<Alias>[] } },
): Revised & { aliases: Alias[] } {
  const revision = revisionOf(object);
  const defined = object.spec?.communities ?? [];
  return {
    ...revision,
    aliases: defined.map(({ name = '', value = '' }) => ({ community: revision.name, name, value })),
  };
}

/** A BGPPeer may hold a password, which is not kept. */
function readPeer(object: KubeObject & { spec?: { bfdProfile?: string } }): Revised & { bfdProfile: string } {
  return { ...revisionOf(object), bfdProfile: object.spec?.bfdProfile ?? '' };
}

function readProfile(object: KubeObject & { spec?: { echoMode?: boolean } }): Revised & { isEcho: boolean } {
  return { ...revisionOf(object), isEcho: object.spec?.echoMode ?? false };
}

/** A speaker writes its state on every reload. Only a rejection keeps its time, so that the others start no pass. */
function readVerdict(
  object: KubeObject & { status?: { result?: string; errorSummary?: string } },
): Verdict | 'valid' | 'controller' {
  const { name = '', namespace = '', uid } = object.metadata ?? {};
  if (!name.startsWith(SPEAKER_PREFIX)) return 'controller';
  if (object.status?.result !== 'Invalid') return 'valid';
  return {
    ref: { apiVersion, kind: 'ConfigurationState', namespace, name, uid },
    node: name.slice(SPEAKER_PREFIX.length),
    error: (object.status.errorSummary ?? '').replace(/\s+/g, ' ').slice(0, LONGEST_ERROR),
    at: writtenAt(object),
  };
}
