// What poolsync asked of the API server, as the server itself recorded it.
import { createReadStream } from 'node:fs';
import { text } from 'node:stream/consumers';

export const POOLSYNC_USER = 'poolsync';

export const auditPolicy = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [
    { level: 'Metadata', users: [POOLSYNC_USER] },
    { level: 'Metadata', userGroups: ['system:serviceaccounts'] },
  ],
};

export interface AuditedRequest {
  user: string;
  verb: string;
  /** Such as `services` or `services/status`; undefined for discovery and /version. */
  resource?: string;
  namespace?: string;
  name?: string;
  code: number;
  uri: string;
  dryRun: boolean;
  /** When the request arrived, in milliseconds since the epoch. */
  time: number;
}

export async function readAuditLog(file: string, fromByte: number): Promise<AuditedRequest[]> {
  const log = await text(createReadStream(file, { start: Math.max(0, fromByte - 1) }));
  // The first line began before the offset, if only by its newline, and the last line may be unfinished.
  const events = log
    .split('\n')
    .slice(fromByte === 0 ? 0 : 1, -1)
    .map((line) => JSON.parse(line));
  return events
    .filter(({ verb, stage }) => stage === (verb === 'watch' ? 'ResponseStarted' : 'ResponseComplete'))
    .map(({ user, verb, objectRef, responseStatus, requestURI, requestReceivedTimestamp }) => ({
      user: user.username,
      verb,
      resource: objectRef && [objectRef.resource, objectRef.subresource].filter(Boolean).join('/'),
      namespace: objectRef?.namespace,
      name: objectRef?.name,
      code: responseStatus.code,
      uri: requestURI,
      dryRun: /[?&]dryRun=/.test(requestURI),
      time: Date.parse(requestReceivedTimestamp),
    }));
}

/** Access reviews are sent as `create` but store nothing, like a dry run. */
export const isWrite = ({ verb, resource, dryRun }: AuditedRequest) =>
  !['get', 'list', 'watch'].includes(verb) && !resource?.startsWith('selfsubject') && !dryRun;
