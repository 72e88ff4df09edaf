// Cron schedules, in UTC.
import { CronTime } from 'cron';
import { Settings } from 'luxon';
import { LONGEST_TIMER_MS } from '../core/clock.ts';

// Left to look up the system's locale and time zone, cron's date library loads 8 MB of tables.
Settings.defaultLocale = 'en-US';

/** A timer may fire a little early, and the same tick would then be next again. */
const MARGIN_MS = 10;

/** One that never comes, such as 30 February, is no schedule. */
export function isSchedule(text: string): boolean {
  try {
    return new CronTime(text, null, 0).sendAt().isValid;
  } catch {
    return false;
  }
}

/** Returns the function that stops it. */
export function onSchedule(schedule: string, onTick: () => void): () => void {
  const time = new CronTime(schedule, null, 0);
  let timer: NodeJS.Timeout;
  // The library's own job looks at the wall clock when its timer fires, and waits on if that has been set back.
  const wait = (): void => {
    const waitMs = time.getTimeout() + MARGIN_MS;
    timer = setTimeout(
      () => {
        if (waitMs <= LONGEST_TIMER_MS) onTick();
        wait();
      },
      Math.min(waitMs, LONGEST_TIMER_MS),
    );
  };
  wait();
  return () => clearTimeout(timer);
}
