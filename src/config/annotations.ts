import { messageOf } from '../core/errors.ts';
import type { PoolInput } from '../core/pool-settings.ts';
import { ANNOTATION_PREFIX } from '../kube/cluster.ts';
import { ANNOTATABLE } from './pool.ts';
import { splitReservations } from './reservations.ts';
import { validate } from '../schema/validate.ts';
import { flag, unknownName } from '../schema/values.ts';
import { parseYaml } from '../schema/yaml.ts';

export const ALLOW_GITOPS = `${ANNOTATION_PREFIX}allow-gitops`;
export const PROVIDER_ANNOTATION = annotationFor('provider');

type Annotations = Readonly<Record<string, string>>;

export function annotationFor(key: string): string {
  return ANNOTATION_PREFIX + key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}

export interface AnnotatedSettings {
  readonly settings: Partial<PoolInput>;
  readonly allowGitOps: boolean;
  /** One line each, naming the annotation and the fix. */
  readonly errors: readonly string[];
}

const SETTINGS = new Map(Object.entries(ANNOTATABLE).map(([key, schema]) => [annotationFor(key), { key, schema }]));

export function readAnnotations(annotations: Annotations): AnnotatedSettings {
  const settings: Record<string, unknown> = {};
  const errors: string[] = [];
  let allowGitOps = false;
  for (const [name, typed] of Object.entries(annotations)) {
    const setting = SETTINGS.get(name);
    try {
      if (name === ALLOW_GITOPS) allowGitOps = validate(flag, typed, name);
      else if (setting) settings[setting.key] = validate<unknown>(setting.schema, structured(setting.key, typed), name);
      else errors.push(unknownName('annotation', name, [...SETTINGS.keys(), ALLOW_GITOPS]));
    } catch (error) {
      errors.push(messageOf(error));
    }
  }
  return { settings, allowGitOps, errors };
}

/** An annotation is always text: lists are comma-separated or in brackets, and mappings are YAML or JSON. */
function structured(key: string, typed: string): unknown {
  const isList =
    ['keep', 'adoptTags', 'reservations'].includes(key) || (key === 'retire' && !flag.safeParse(typed).success);
  if (key === 'advertisement' || (isList && typed.trim().startsWith('['))) return parseYaml(typed, annotationFor(key));
  if (key === 'reservations') return splitReservations(typed);
  return isList ? typed.split(',').filter((item) => item.trim() !== '') : typed;
}
