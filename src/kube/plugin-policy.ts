// Obeys what ~/.kube/kuberc says about credential plugins, as kubectl does from 1.35.
import { accessSync, constants, existsSync, readFileSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import { parseAllDocuments } from 'yaml';
import * as z from 'zod';
import { home } from './kubeconfig.ts';

const PREFERENCE = z.object({
  credentialPluginPolicy: z.enum(['', 'AllowAll', 'DenyAll', 'Allowlist']).nullish(),
  // 1.36 renamed `name` to `command`.
  credentialPluginAllowlist: z.array(z.object({ name: z.string(), command: z.string() }).partial()).nullish(),
});

/** Throws if the plugin may not run, or if the file cannot be read, since it may be meant to forbid that. */
export function requireAllowed(command: string): void {
  const { KUBERC, KUBECTL_KUBERC } = process.env;
  const path = KUBERC || join(home(), '.kube', 'kuberc');
  if (KUBERC === 'off' || KUBECTL_KUBERC === 'false' || !(KUBERC || existsSync(path))) return;
  for (const document of parseAllDocuments(readFileSync(path, 'utf8'), { logLevel: 'error' })) {
    const preference = document.errors.length === 0 && PREFERENCE.safeParse(document.toJS() ?? {}).data;
    if (!preference) throw new Error(`${path} has no valid policy for exec plugins`);
    const { credentialPluginPolicy: policy, credentialPluginAllowlist: allowlist } = preference;
    const isListed = allowlist?.some((entry) => programAt(entry.command ?? entry.name ?? '') === programAt(command));
    // A list under another policy is a mistake, with which kubectl runs nothing.
    if (policy === 'Allowlist' ? !isListed : policy === 'DenyAll' || allowlist)
      throw new Error(`credentialPluginPolicy in ${path} does not allow the exec plugin ${command}`);
  }
}

/** A bare name means the program that the PATH leads to. */
function programAt(command: string): string {
  if (/[\\/]/.test(command)) return resolve(command);
  const candidates = (process.env.PATH ?? '').split(delimiter).map((folder) => resolve(folder, command));
  return candidates.find(isExecutable) ?? command;
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
