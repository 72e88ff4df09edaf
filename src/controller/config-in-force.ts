// The last config that was good. An edit replaces it only once it is known to work, so that one typo stops no pool.
import type { Config } from '../config/config.ts';
import type { ConfigSource } from '../config/source.ts';
import type { Cause } from '../core/condition.ts';
import { UsageError } from '../core/errors.ts';

export class ConfigInForce {
  /** Why the config as it is written now is not the one in force. */
  fault: Cause | undefined;
  readonly #source: ConfigSource;
  readonly #tryOut: (edited: Config) => Promise<void>;
  #good: { text: string; config: Config } | undefined;
  /** Parsing the same text again would give the same. A missing credential or right may turn up at any time, though. */
  #parsed: { text: string; result: Promise<Config> } | undefined;

  /** `tryOut` rejects with a UsageError if no controller could start under a config that reads well. */
  constructor(source: ConfigSource, tryOut: (edited: Config) => Promise<void>) {
    this.#source = source;
    this.#tryOut = tryOut;
  }

  /** Reads the source again. Resolves to the same object until a good edit replaces it. Rejects only if none was ever good. */
  async refresh(): Promise<Config> {
    try {
      const text = await this.#source.read();
      if (text !== this.#good?.text) this.#good = { text, config: await this.#check(text) };
      this.fault = undefined;
    } catch (error) {
      if (!this.#good) throw error;
      // Any other error, such as an API server that does not answer, says nothing about the config.
      if (error instanceof UsageError) this.fault = badConfig(error.message);
    }
    return this.#good.config;
  }

  async #check(text: string): Promise<Config> {
    if (this.#parsed?.text !== text)
      this.#parsed = { text, result: Promise.resolve().then(() => this.#source.parse(text)) };
    const config = await this.#parsed.result;
    this.#source.requireProviders(config);
    if (this.#good) await this.#tryOut(config);
    return config;
  }
}

export function badConfig(mistakes: string): Cause {
  return {
    reason: 'BadConfig',
    message: `The edited config is not in force: ${mistakes.replaceAll('\n', '; ').replace(/\.$/, '')}. Pools grow by the last good one, and nothing is released.`,
    fix: 'Correct or undo the edit before poolsync restarts, since it cannot start with it. `poolsync validate` checks a file.',
  };
}
