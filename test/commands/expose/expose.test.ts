import { describe, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { parseYaml } from '../../../src/schema/yaml.ts';
import { UsageError } from '../../../src/core/errors.ts';
import { readEndpoints } from '../../../src/commands/expose/endpoints.ts';
import { serviceFor } from '../../../src/commands/expose/services.ts';
import { pickSource, sourcesIn } from '../../../src/commands/expose/sources.ts';
import { readWorkload } from '../../../src/commands/expose/workload.ts';
import { examplePath } from '../../demo/examples.ts';
import { runPoolsync } from '../../support/poolsync.ts';
import { metalLb } from '../../../src/targets/metallb/target.ts';

const FLAGS = { name: 'keystone', port: '5000', selector: ['service=keystone'] };
const ENTRY = '{endpoint: internal, ipAddressPool: osp, loadBalancerIPs: [172.17.0.202]}';

const read = (source: string, name = 'keystone') =>
  readEndpoints(pickSource(sourcesIn(parseYaml(source, 'in.yaml')), name, 'in.yaml'), 'in.yaml', true).endpoints;
const servicesOf = (source: string, name = 'keystone') =>
  read(source, name).map((endpoint) => serviceFor(endpoint, readWorkload({ ...FLAGS, name }), metalLb.dialect));
const withFields = (fields: string) => `[{endpoint: internal, ipAddressPool: osp, ${fields}}]`;

describe('the list', () => {
  test.each([
    ['under externalEndpoints', `externalEndpoints: [${ENTRY}]`],
    ['in a custom resource', `kind: KeystoneAPI\nspec: {replicas: 1, externalEndpoints: [${ENTRY}]}`],
    ['with the other spelling', withFields('loadbalancerIPs: [172.17.0.202]')],
    ['with one address and no brackets', withFields('loadBalancerIPs: 172.17.0.202')],
    ['with empty values', withFields('loadBalancerIPs: [172.17.0.202], sharedIPKey: "", sharedIP: ')],
    [
      'with CRLF, blanks and capitals',
      '- endpoint: Internal\r\n  ipAddressPool: " osp"\r\n  sharedIP: "Yes"\r\n  loadBalancerIPs: ["172.17.0.202 "]\r\n',
    ],
  ])('reads the same %s', (_, source) => expect(servicesOf(source)).toEqual(servicesOf(`[${ENTRY}]`)));

  test.each([
    ['', 'osp'],
    ['sharedIPKey: api', 'api'],
    ['sharedIP: false, sharedIPKey: api', undefined],
    ['sharedIP: "false"', undefined],
    ['sharedIP: no', undefined],
  ])('with {%s} the sharing key is %s', (fields, key) => {
    expect(servicesOf(withFields(fields))[0].metadata.annotations['metallb.io/allow-shared-ip']).toBe(key);
  });

  test.each([
    ['', undefined, undefined],
    ['"FD00:0::5"', undefined, ['IPv6']],
    ['"fd00::5", 10.0.0.5', 'RequireDualStack', undefined],
  ])('the addresses [%s] set the families', (addresses, policy, families) => {
    const [{ spec }] = servicesOf(withFields(`loadBalancerIPs: [${addresses}]`));
    expect([spec.ipFamilyPolicy, spec.ipFamilies]).toEqual([policy, families]);
  });

  test.each([
    ['', 'in.yaml: holds no endpoints: write a list'],
    ['externalEndpoints:', 'in.yaml: externalEndpoints: must hold at least one endpoint'],
    [`externalEndpoints: ${ENTRY}`, 'in.yaml: externalEndpoints: must be a list'],
    ['{externalEndpoints: [], spec: {externalEndpoints: []}}', '(externalEndpoints, spec.externalEndpoints)'],
    ['[{ipAddressPool: osp}]', '[0].endpoint: is missing'],
    ['spec: &spec {again: *spec}', 'holds no endpoints'],
    ['spec: {externalEndpoints: [{endpoint: inner}]}', 'spec.externalEndpoints[0].endpoint: must be one of: internal'],
    [withFields('sharedIp: false'), '[0]: unknown key "sharedIp": write it as "sharedIP"'],
    [withFields('sharedIP: maybe'), '[0].sharedIP: must be true or false'],
    [withFields('sharedIPKey: "a\\Lb"'), '[0].sharedIPKey: must be one line'],
    [withFields('loadBalancerIPs: [10.0.0.1/32]'), '[0].loadBalancerIPs[0]: "10.0.0.1/32" is not an IP address'],
    [withFields('loadBalancerIPs: [10.0.0.1, 10.0.0.2]'), 'must hold one address, or one IPv4 and one IPv6'],
    [withFields('loadBalancerIPs: [x, y]'), '[0].loadBalancerIPs[1]: "y" is not an IP address'],
    [withFields('loadBalancerIPs: [10.0.0.1], loadbalancerIPs: [10.0.0.2]'), 'is also given as loadBalancerIPs'],
  ])('refuses %j', (source, message) => {
    expect(() => read(source)).toThrow(UsageError);
    expect(() => read(source)).toThrow(message);
  });
});

describe('an OpenStackControlPlane', () => {
  const entry = (last: number) => ({ ipAddressPool: 'osp', loadBalancerIPs: [`192.0.2.${last}`] });
  const service = (last: number, isShared = true) => ({
    metadata: {
      annotations: {
        'metallb.universe.tf/address-pool': 'osp',
        'metallb.universe.tf/allow-shared-ip': isShared ? 'osp' : undefined,
        'metallb.universe.tf/loadBalancerIPs': `192.0.2.${last}`,
      },
    },
    spec: { type: 'LoadBalancer' },
  });
  const resource = (api, dns, queue) =>
    JSON.stringify({
      spec: {
        dns: { template: dns(5) },
        keystone: { template: api(10) },
        cinder: { template: { cinderAPI: api(20) } },
        nova: { template: { apiServiceTemplate: api(30), metadataServiceTemplate: api(31) } },
        rabbitmq: { templates: { rabbitmq: queue(40), 'rabbitmq-cell1': queue(41) } },
      },
    });
  const earlier = resource(
    (last) => ({ externalEndpoints: [{ endpoint: 'internal', ...entry(last) }] }),
    (last) => ({ externalEndpoints: [entry(last)] }),
    (last) => ({ externalEndpoint: { ...entry(last), sharedIP: false } }),
  );
  const later = resource(
    (last) => ({ override: { service: { internal: service(last), public: { spec: { type: 'ClusterIP' } } } } }),
    (last) => ({ override: { service: service(last) } }),
    (last) => ({ override: { service: service(last, false) } }),
  );

  test.each([
    ['keystone', 'keystone-internal', '192.0.2.10'],
    ['cinder', 'cinder-internal', '192.0.2.20'],
    ['nova-metadata', 'nova-metadata-internal', '192.0.2.31'],
    ['dns', 'dns', '192.0.2.5'],
    ['rabbitmq', 'rabbitmq', '192.0.2.40'],
    ['rabbitmq-cell1', 'rabbitmq-cell1', '192.0.2.41'],
  ])('--name %s gives %s on %s, in either form', (flag, name, address) => {
    const services = servicesOf(earlier, flag);
    expect(services).toMatchObject([{ metadata: { name, annotations: { 'metallb.io/loadBalancerIPs': address } } }]);
    expect(servicesOf(later, flag)).toEqual(services);
  });

  test('a name that fits none or several is answered with the paths', () => {
    expect(() => read(earlier, 'heat')).toThrow('spec.cinder.template.cinderAPI.externalEndpoints');
    expect(() => read(later, 'nova')).toThrow(/several.*apiServiceTemplate.*metadataServiceTemplate/);
  });
});

describe('the flags', () => {
  test('selectors may be repeated, or joined with commas', () => {
    expect(readWorkload({ ...FLAGS, selector: ['a=1, b=2', 'a=1', 'c='] }).selector).toEqual({ a: '1', b: '2', c: '' });
  });

  test.each([
    [{ name: '1st' }, '--name: must be at most 54'],
    [{ name: 'n'.repeat(55) }, '--name: must be at most 54'],
    [{ namespace: 'a.b' }, '--namespace: must be'],
    [{ port: '65536' }, '--port: must be a whole number from 1 to 65535'],
    [{ protocol: 'http' }, '--protocol: must be one of'],
    [{ selector: [] }, '--selector: is missing'],
    [{ selector: ['app'] }, '--selector: "app" is not a label: write KEY=VALUE'],
    [{ selector: ['a=1', 'a=2'] }, '--selector: a is given two values'],
    [{ selector: ['a=b c'] }, '--selector: a: must be a label value'],
    [{ selector: ['a!=b'] }, '--selector: a!: must map valid label names'],
  ])('refuses %j', (flags, message) => expect(() => readWorkload({ ...FLAGS, ...flags })).toThrow(message));
});

describe('the command, with no cluster and no config', () => {
  const expose = (file: string, stdin?: string, ...more: string[]) =>
    runPoolsync(['expose', file, '--name', 'keystone', '--port', '5000', '--selector', 'app=id', ...more], { stdin });
  const documents = (stdout: string) => parseAllDocuments(stdout).map((document) => document.toJS());

  test('prints a Service for a file', async () => {
    const { code, stdout, stderr } = await expose(examplePath('openstack/keystone.yaml'), '', '--namespace', 'os');
    expect([code, stderr]).toEqual([0, '']);
    expect(documents(stdout)).toEqual([
      {
        apiVersion: 'v1',
        kind: 'Service',
        metadata: {
          name: 'keystone-internal',
          namespace: 'os',
          labels: { app: 'id', internal: 'true' },
          annotations: {
            'metallb.io/address-pool': 'osp-internalapi',
            'metallb.io/allow-shared-ip': 'osp-internalapi',
            'metallb.io/loadBalancerIPs': '172.17.0.202',
          },
        },
        spec: {
          type: 'LoadBalancer',
          ipFamilies: ['IPv4'],
          selector: { app: 'id' },
          ports: [{ name: 'keystone-internal', port: 5000, protocol: 'TCP' }],
        },
      },
    ]);
  });

  test('reads the resource beside a Secret, in a file that ends in ---', async () => {
    const file = `kind: Secret\n---\nkind: KeystoneAPI\nspec: {externalEndpoints: [${ENTRY}]}\n---\n`;
    const { stdout } = await expose('-', file);
    expect(documents(stdout).map(({ metadata }) => metadata.name)).toEqual(['keystone-internal']);
  });

  test('for kube-vip it writes only the address, and says what it leaves out', async () => {
    const list = `\uFEFF- endpoint: admin\n- ${ENTRY}\n- {endpoint: admin, ipAddressPool: osp}`;
    const { stdout, stderr } = await expose('-', list, '--target', 'kube-vip');
    expect(documents(stdout).map(({ metadata }) => [metadata.name, metadata.annotations])).toEqual([
      ['keystone-admin', undefined],
      ['keystone-internal', { 'kube-vip.io/loadbalancerIPs': '172.17.0.202' }],
    ]);
    expect(stderr).toContain('[0]: is left out, because admin is listed again');
    expect(stderr).toContain('[2]: ipAddressPool and sharedIP have no effect');
  });

  test.each([
    [
      'a port clash',
      `[${ENTRY}, ${ENTRY.replace('internal', 'public')}]`,
      'standard input: [1]: public and internal ([0]) both want port 5000/TCP on 172.17.0.202: give one of them another',
    ],
    ['a missing pool', '[{endpoint: public}]', 'standard input: [0].ipAddressPool: is missing'],
    ['input past the limit', '#'.repeat(2 ** 22), 'standard input: is larger than 256 KiB'],
  ])('%s exits 2 and prints no Service', async (_, stdin, message) => {
    expect(await expose('-', stdin)).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining(message) });
  });
});
