// Reads a provider's credential from a file or a variable.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { messageOf, UsageError } from '../core/errors.ts';
import { type CredentialRoute, type Environment, ProviderError } from './contract.ts';

/** A variable that is empty or blank counts as not set. */
export function readVariable(environment: Environment, name: string): string | undefined {
  return environment[name]?.trim() || undefined;
}

/** The text of the file that the setting `key` names, without a BOM or outer blanks. Throws a ProviderError. */
export function readSettingFile(key: string, file: string): string {
  try {
    return readFileSync(file, 'utf8').trim();
  } catch (error) {
    throw new ProviderError('credentials', `cannot read ${key}: ${messageOf(error)}`);
  }
}

export interface CredentialSource {
  /** As messages call it, such as "Equinix Metal API key". */
  readonly what: string;
  readonly variable: string;
  /** The setting that names a file, and its value. A named file wins over the variable. */
  readonly fileKey: string;
  readonly file: string | undefined;
}

export interface Credential {
  readonly value: string;
  /** The variable or file, for messages. */
  readonly origin: string;
}

/** Reads a file afresh each time, so that its content may rotate. Throws a ProviderError. */
export function readCredential(source: CredentialSource, environment: Environment): Credential {
  const { what, variable, fileKey, file } = source;
  if (file !== undefined) return checkCredential(what, readSettingFile(fileKey, file), `${fileKey} ${file}`);
  const value = readVariable(environment, variable);
  if (value === undefined) throw new ProviderError('credentials', `no ${what}: set ${variable} or ${fileKey}`);
  return checkCredential(what, value, variable);
}

export function routeOf(urls: string[], sources: CredentialSource[], environment: Environment): CredentialRoute {
  const isFromVariable = ({ file, variable }: CredentialSource): boolean =>
    file === undefined && readVariable(environment, variable) !== undefined;
  return { urls, variables: sources.filter(isFromVariable) };
}

export function isLoopback(url: string): boolean {
  return /^(localhost|127(\.\d+){3}|\[::1\])$/.test(new URL(url).hostname);
}

/** Too short to tell anything about the credential, and long enough to tell two apart. */
export function hashOf({ value }: Credential): string {
  return createHash('sha256').update(value).digest('hex').slice(0, 10);
}

export function checkCredential(what: string, value: string, origin: string): Credential {
  if (/^[!-~]{1,4096}$/.test(value)) return { value, origin };
  const problem = value === '' ? 'is empty' : 'is not one word of at most 4096 ASCII characters';
  throw new ProviderError('credentials', `${origin} ${problem}: it must hold the ${what} and nothing else`);
}

/** At start-up, a credential or file that cannot be read is a fault of the configuration. */
export function requiredAtStart<T>(read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw error instanceof ProviderError ? new UsageError(error.message) : error;
  }
}
