// Cron schedules, in UTC.
import { CronJob, CronTime } from 'cron';
import { Settings } from 'luxon';

// Left to look up the system's locale and time zone, cron's date library loads 8 MB of tables.
Settings.defaultLocale = 'en-US';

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
  // A tick that comes late, as on a busy node, still counts.
  const job = CronJob.from({ cronTime: schedule, utcOffset: 0, onTick, start: true, threshold: 60_000 });
  return () => void job.stop();
}
