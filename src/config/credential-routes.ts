// The one rule for every provider's credential: it goes to one endpoint, and not in the clear unless the config says so.
import type { Provider } from '../providers/contract.ts';
import { isLoopback } from '../providers/credentials.ts';
import type { Problem } from '../schema/validate.ts';

export function cleartextProblems(name: string, { credential }: Provider): Problem[] {
  const exposed = credential?.urls.find((url) => url.startsWith('http:') && !isLoopback(url));
  if (exposed === undefined) return [];
  const message = `its credential would reach ${new URL(exposed).host} in the clear: use https, or set allowCleartextToken: true`;
  return [{ path: ['providers', name], message }];
}

/** Two endpoints that are sent one variable's credential could each act at the other. A file is named on purpose. */
export function sharedVariableProblems(providers: ReadonlyMap<string, Provider | undefined>): Problem[] {
  const firstUsers = new Map<string, { name: string; endpoint: string }>();
  return [...providers].flatMap(([name, provider]) => {
    const { urls = [], variables = [] } = provider?.credential ?? {};
    return variables.flatMap(({ variable, fileKey }) => {
      const first = firstUsers.get(variable) ?? { name, endpoint: urls.join() };
      firstUsers.set(variable, first);
      if (first.endpoint === urls.join()) return [];
      const message = `${variable} is sent to provider ${first.name} already, which has another URL: give each its own ${fileKey}`;
      return [{ path: ['providers', name], message }];
    });
  });
}
