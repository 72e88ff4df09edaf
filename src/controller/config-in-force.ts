// The last config that was good. An edit replaces it only once it is known to work, so that one typo stops no pool.
import type { Config } from '../config/config.ts';
import type { ConfigSource } from '../config/source.ts';
import type { Cause } from '../core/condition.ts';
import { UsageError } from '../core/errors.ts';
import { AnotherInstallError } from './preflight.ts';

export class ConfigInForce {
  /** Why the config as it is written now is not the one in force. */
  fault: Cause | undefined;
  readonly #source: ConfigSource;
  readonly #tryOut: (edited: Config) => Promise<void>;
  readonly #recall: () => Promise<Config | undefined>;
  /** It has no text while it is the one that an earlier process left. */
  #good: { text?: string; config: Config } | undefined;
  /** Parsing the same text again would give the same. A missing credential or right may turn up at any time, though. */
  #parsed: { text: string; result: Promise<Config> } | undefined;

  /**
   * `tryOut` rejects with a UsageError if no controller could start under a config that reads well. `recall` gives the
   * config that an earlier process had in force: what the source says at the start counts as an edit of that.
   */
  constructor(
    source: ConfigSource,
    tryOut: (edited: Config) => Promise<void>,
    recall: () => Promise<Config | undefined>,
  ) {
    this.#source = source;
    this.#tryOut = tryOut;
    this.#recall = recall;
  }

  /** Reads the source again. Resolves to the same object until a good edit replaces it. Rejects only if none was ever good. */
  async refresh(): Promise<Config> {
    this.#good ??= await this.#recall().then((config) => config && { config });
    try {
      const text = await this.#source.read();
      if (text !== this.#good?.text) this.#good = { text, config: await this.#check(text) };
      this.fault = undefined;
    } catch (error) {
      if (!this.#good) throw error;
      // Any other error, such as an API server that does not answer, says nothing about the config.
      const isMistake = error instanceof UsageError;
      // Only a mistake is a reason to start on an earlier process's config, and that of another install never is ours.
      const isStart = this.#good.text === undefined && !this.fault;
      if (isStart && (!isMistake || error instanceof AnotherInstallError)) throw error;
      if (isMistake) this.fault = badConfig(error.message);
    }
    return this.#good.config;
  }

  async #check(text: string): Promise<Config> {
    if (this.#parsed?.text !== text)
      this.#parsed = { text, result: Promise.resolve().then(() => this.#source.parse(text)) };
    const config = await this.#parsed.result;
    this.#source.requireProviders(config);
    if (this.#good && this.#good.config.document !== config.document) await this.#tryOut(config);
    return config;
  }
}

export function badConfig(mistakes: string): Cause {
  return {
    reason: 'BadConfig',
    message: `The edited config is not in force: ${mistakes.replaceAll('\n', '; ').replace(/\.$/, '')}. Pools grow by the last good one, and nothing is released.`,
    fix: 'Correct or undo the edit. `poolsync validate` checks a file.',
  };
}
