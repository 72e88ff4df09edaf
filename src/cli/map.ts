// `poolsync map`: draws each provider's addresses. It asks only the cluster, so it needs no provider credentials.
import { formatAddress } from '../addresses/address.ts';
import { inspect, setUp } from '../commands/inspection.ts';
import { drawArea } from '../commands/map/picture.ts';
import { type Area, areasOf, type Use } from '../commands/map/runs.ts';
import type { ReportOptions } from './options.ts';
import { paint, print } from './output.ts';

const COLOURS: Record<Use, Parameters<typeof paint>[0]> = {
  held: 'green',
  cluster: 'red',
  excluded: 'red',
  reserved: 'yellow',
  kept: 'yellow',
  remembered: 'yellow',
  free: 'cyan',
  unclaimed: 'dim',
};
const WIDTH_IN_PIPE = 100;

export async function map(options: ReportOptions): Promise<number> {
  const { source, client } = setUp(options);
  const config = source.parse(await source.read());
  source.requireAnyProvider(config);
  const { observer } = await inspect(client(), config);
  const areas = areasOf(observer.planInput(), observer.plan());

  const runsOf = (kind: Area['kind']): object[] =>
    areas
      .filter((area) => area.kind === kind)
      .flatMap(({ name, runs }) =>
        runs.map((run) => ({ [kind]: name, ...run, first: formatAddress(run.first), last: formatAddress(run.last) })),
      );
  const canvas = {
    width: process.stdout.isTTY ? process.stdout.columns : WIDTH_IN_PIPE,
    paint: (use: Use, sign: string) => paint(COLOURS[use], sign),
  };
  print(options, { runs: runsOf('provider'), poolRuns: runsOf('pool') }, () =>
    areas.length > 0 ? areas.map((area) => drawArea(area, canvas)) : ['No provider has given a block yet.'],
  );
  return 0;
}
